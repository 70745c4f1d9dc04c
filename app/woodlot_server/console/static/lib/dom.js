// The one way that anything reaches the page. A string always becomes text, never markup.

/** h("p.note", { id: "a", onclick() {} }, "text", [more]). The attributes may be left out. */
export const h = (spec, ...rest) => build("http://www.w3.org/1999/xhtml", spec, rest);
export const svg = (spec, ...rest) => build("http://www.w3.org/2000/svg", spec, rest);

const isShown = (value) => value !== null && value !== undefined && value !== false;

function build(namespace, spec, rest) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElementNS(namespace, tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (!isShown(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // Property by property, because the content security policy forbids the attribute.
    else if (name === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  return fill(element, rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isShown));
  return element;
}

let lastId = 0;
export const newId = () => `id-${++lastId}`;

/** Build the current page afresh. */
export const reload = () => dispatchEvent(new HashChangeEvent("hashchange"));
