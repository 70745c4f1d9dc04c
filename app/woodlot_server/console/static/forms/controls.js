import { h, newId } from "../lib/dom.js";
import { prose } from "../lib/parts.js";

export function field(label, control, help) {
  control.id ||= newId();
  const note = help && h("p.help", { id: newId() }, prose(help));
  if (note) control.setAttribute("aria-describedby", note.id);
  return h("div.field", h("label", { for: control.id }, label), control, note);
}

/** Options are `[value, text]`, and a value may be anything: `chosen()` gives it back as it was. */
export function select(options, initial, attributes = {}) {
  const option = ([value, text], i) => h("option", { value: i, selected: value === initial }, String(text));
  const element = h("select", attributes, options.map(option));
  element.chosen = () => options[element.value]?.[0];
  return element;
}

export const named = (values) => values.map((value) => [value, value]);

export const input = (attributes) => h("input", { autocomplete: "off", spellcheck: "false", ...attributes });

export const folded = (title, ...content) => h("details", h("summary", title), h("div.stack", content));

/** One of several, as a row of buttons. Options are `[value, text]`. */
export function choice(legend, options, initial, onchange, kind = "segments") {
  const name = newId();
  const option = ([value, text]) =>
    h(
      "label",
      h("input", { type: "radio", name, checked: value === initial, onchange: () => onchange(value) }),
      text,
    );
  return h("fieldset", { class: kind }, h("legend", legend), options.map(option));
}

/** Takes a file that is dropped on it, or chosen by click or keyboard. */
export function dropZone(title, detail, onfile) {
  const take = ([file]) => file && onfile(file);
  const onchange = () => {
    take(picker.files);
    picker.value = ""; // So that the same file can be chosen again.
  };
  const picker = h("input.unseen", { type: "file", onchange });
  const mark = (isOver) => () => zone.classList.toggle("over", isOver);
  const ondrop = (event) => {
    mark(false)();
    take(event.dataTransfer.files);
  };
  const zone = h(
    "label.drop",
    { ondragover: mark(true), ondragleave: mark(false), ondrop },
    picker,
    h("strong", title),
    h("span.muted", detail),
  );
  return zone;
}
