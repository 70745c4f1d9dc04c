// A form for one row, made from a model's schema.

import { field, input, named, select } from "../forms/controls.js";
import { h, newId } from "../lib/dom.js";
import { parseTyped, Written } from "../lib/json.js";

const MAX_OPTIONS = 200;
const MAX_SUGGESTIONS = 2000;

function controlFor({ type, levels, pools_rare }, initial) {
  const options = type === "boolean" ? [true, false] : levels;
  if (options?.length <= MAX_OPTIONS && !pools_rare) {
    const same =
      initial === null ? null : (options.find((level) => String(level) === String(initial)) ?? null);
    const control = select([...named(options), [null, "(missing)"]], same);
    return [control, control.chosen];
  }
  const suggestions =
    levels &&
    h(
      "datalist",
      { id: newId() },
      levels.slice(0, MAX_SUGGESTIONS).map((level) => h("option", { value: String(level) })),
    );
  const control = input({
    value: initial === null ? "" : String(initial),
    placeholder: "missing",
    list: suggestions?.id,
  });
  const read = () => {
    const typed = parseTyped(control.value);
    return control.value === ""
      ? null
      : type === "numeric" && typed instanceof Written
        ? typed
        : control.value;
  };
  return [control, read, suggestions];
}

/** `values()` gives the row. */
export function rowFields(columns, example) {
  const fields = columns.map((column) => {
    const initial = example ? (example[column.name] ?? null) : (column.levels?.[0] ?? null);
    const [control, read, suggestions] = controlFor(column, initial);
    const help = column.type === "datetime" && "Such as 2024-03-31 or 2024-03-31 14:30.";
    return { name: column.name, read, element: [field(column.name, control, help), suggestions] };
  });
  const element = h(
    "div.fields.row-fields",
    fields.map(({ element }) => element),
  );
  element.values = () => Object.fromEntries(fields.map(({ name, read }) => [name, read()]));
  return element;
}
