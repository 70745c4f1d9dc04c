// A dataset's columns, with the choice of which to use and as what type.

import { sketch } from "../charts/bars.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { badge, busyWith, card, empty, numeric, region, table } from "../lib/parts.js";
import { input, named, select } from "./controls.js";

const TYPES = ["numeric", "categorical", "boolean", "datetime"];
const PAGE = 30;

/** With `readAgain`, a type is corrected by reading the file anew. Without, numbers can still be categories. */
export function columnTable(dataset, readAgain) {
  const [ignored, categorical, errors] = [new Set(), new Set(), h("div.errors")];
  let [target, first] = [undefined, 0];
  const toggle = (set, name, isIn) => (isIn ? set.add(name) : set.delete(name));

  function typeControl({ name, type }) {
    if (!readAgain && type !== "numeric") return h("span.fixed-type", type);
    const reread = async () => {
      try {
        dataset = await readAgain(name, control.chosen());
      } finally {
        await list.refresh();
        [...list.querySelectorAll("select")].find((one) => one.ariaLabel === control.ariaLabel)?.focus();
      }
    };
    const onchange = () =>
      readAgain
        ? busyWith(control, errors, reread)
        : toggle(categorical, name, control.chosen() === "categorical");
    const options = named(readAgain ? TYPES : TYPES.slice(0, 2));
    const control = select(options, categorical.has(name) ? "categorical" : type, {
      class: "small",
      "aria-label": `Type of ${name}`,
      onchange,
    });
    return control;
  }

  function row(column) {
    const { name, n_missing } = column;
    const onchange = ({ target }) => toggle(ignored, name, !target.checked);
    const box = h("input", {
      type: "checkbox",
      checked: name === target || !ignored.has(name),
      disabled: name === target,
      onchange,
    });
    const missing = n_missing
      ? [n_missing.toLocaleString("en"), h("small", percent(n_missing / dataset.n_rows))]
      : h("span.muted", "0");
    return [
      h("label.check", box, h("span", name, " ", name === target && badge("target", "good"))),
      typeControl(column),
      missing,
      sketch(column),
    ];
  }

  const turn = (text, to) => {
    const onclick = () => {
      first = to;
      list.refresh().then(() => search.focus());
    };
    return h("button", { onclick }, text);
  };
  const oninput = () => {
    first = 0;
    list.refresh();
  };
  const search = input({
    type: "search",
    placeholder: "Find a column",
    "aria-label": "Find a column",
    oninput,
  });

  const list = region(async () => {
    const found = dataset.columns.filter(({ name }) =>
      name.toLowerCase().includes(search.value.toLowerCase()),
    );
    if (!found.length) return empty(null, "No column has that in its name.");
    const column = found.slice(first, first + PAGE).map(({ name }) => name);
    const { columns } = await api.get(`datasets/${dataset.id}/profile`, { column });
    const last = first + column.length;
    return [
      h("div.columns", table(["Column", "Type", numeric("Missing"), "Values"], columns.map(row))),
      found.length > PAGE &&
        h(
          "div.row.end",
          h("span.muted", `${first + 1} to ${last} of ${found.length.toLocaleString("en")}`),
          first > 0 && turn("Previous", first - PAGE),
          last < found.length && turn("Next", last),
        ),
    ];
  });

  const detail = readAgain
    ? "Untick a column to leave it out. A new type reads the file again."
    : "Untick a column to leave it out. Numbers can be categories; for other types, upload the file again.";
  const element = card(
    { title: "Columns", detail, actions: dataset.columns.length > PAGE && search },
    errors,
    list,
  );
  element.markTarget = (name) => {
    target = name;
    list.refresh();
  };
  element.choices = () => {
    const isFeature = (name) => name !== target && !ignored.has(name);
    return {
      ignore: [...ignored].filter((name) => name !== target),
      categorical: [...categorical].filter(isFeature),
      task: categorical.has(target) ? "classification" : undefined,
    };
  };
  return element;
}
