// The pieces that every page is made of.

import { Problem } from "./api.js";
import { fill, h } from "./dom.js";

export const link = (href, text, kind) => h("a", { href, class: kind }, text);
export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const spinner = (text = "Loading") => h("div.spinner", { role: "status", "aria-busy": "true" }, text);

/** The service's messages set its own names in backticks. What is in quotes is the user's, and stays as it is. */
export const prose = (text) =>
  text
    .split(/(\B'[^']*'|"[^"]*"|`[^`]+`)/)
    .map((part, i) => (i % 2 && part[0] === "`" ? h("code", part.slice(1, -1)) : part));

export function pageHead({ back, title, badges, detail, actions }) {
  return h(
    "header.page-head",
    h(
      "div",
      back && link(back[0], back[1], "back"),
      h("div.row", h("h1", title), badges),
      detail && h("p.muted", detail),
    ),
    actions && h("div.row", actions),
  );
}

export function card({ title, detail, actions }, ...content) {
  const words = h("div", h("h2", title), detail && h("p.muted", detail));
  return h(
    "section.card",
    { "aria-label": title },
    h("header", words, actions && h("div.row", actions)),
    content,
  );
}

export const empty = (title, detail, action) =>
  h("div.empty", title && h("h2", title), h("div", detail), action);

export function warnings(list) {
  return (
    list.length > 0 &&
    h(
      "ul.warnings",
      list.map(({ message }) => h("li.notice.warning", prose(message))),
    )
  );
}

export function failure(error) {
  if (error.name === "AbortError") return null;
  if (!(error instanceof Problem)) console.error(error);
  return h("p.notice.error", { role: "alert" }, prose(error.message));
}

/** Heads are text, or `{ text, kind }`. The first cell of a row names it. */
export function table(heads, rows) {
  const kind = (i) => heads[i].kind;
  const cell = (content, i) => h(i ? "td" : "th", { scope: !i && "row", class: kind(i) }, content);
  return h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          heads.map((head, i) => h("th", { scope: "col", class: kind(i) }, head.text ?? head)),
        ),
      ),
      h(
        "tbody",
        rows.map((cells) => h("tr", cells.map(cell))),
      ),
    ),
  );
}

export const numeric = (text) => ({ text, kind: "numeric" });
/** A column that a phone does without. */
export const minor = (text, kind = "") => ({ text, kind: `minor ${kind}` });

export function stat(label, value, ...notes) {
  return h("div.stat", h("div.muted", label), h("div.stat-value", value), notes);
}

/** A place for what `load` gives, or for why it failed. `refresh` loads again, and the latest call wins. */
export function region(load, { waits = false } = {}) {
  const element = h("div.region", !waits && spinner());
  let latest = 0;
  element.refresh = async (...values) => {
    const call = ++latest;
    element.ariaBusy = "true";
    const content = await load(...values).catch(failure);
    if (call === latest) fill(element, content).ariaBusy = null;
  };
  if (!waits) element.refresh();
  return element;
}

/** Marks `button` as busy while `work` runs, and puts a failure in `errors`. */
export async function busyWith(button, errors, work) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true"; // Not disabled, which would lose the keyboard's place.
  fill(errors);
  try {
    await work();
  } catch (error) {
    fill(errors, failure(error)).scrollIntoView({ block: "nearest" });
  }
  button.ariaBusy = null;
}

export function action(text, errors, work, attributes) {
  const onclick = ({ currentTarget }) => busyWith(currentTarget, errors, work);
  return h("button", { type: "button", onclick, ...attributes }, text);
}

export function form(submitText, work, ...fields) {
  const [button, errors] = [h("button.primary", submitText), h("div.errors")];
  const onsubmit = (event) => {
    event.preventDefault();
    busyWith(button, errors, work);
  };
  return h("form.stack", { onsubmit }, fields, errors, button);
}

/** Calls `send(force)`, and again by force if the user agrees to change what a name predicts. */
export function unlessReplacing(send) {
  return send(undefined).catch(async (error) => {
    if (error.code !== "signature_changed") throw error;
    if (await confirm("Change what this name predicts?", error.message, "Force")) return send(true);
    throw error;
  });
}

/** Resolves to whether the user agreed. */
export function confirm(title, detail, verb, tone = "danger") {
  const close = (answer) => () => dialog.close(answer);
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("h2", title),
    h("p.muted", detail),
    h(
      "div.row.end",
      h("button", { onclick: close("") }, "Cancel"),
      h("button.primary", { class: tone, onclick: close("yes") }, verb),
    ),
  );
  document.querySelector("main").append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}
