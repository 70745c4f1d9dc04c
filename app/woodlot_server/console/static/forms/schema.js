// Fields made from the API's own description. The API checks them: its refusals are the error messages.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { parseTyped, stringify } from "../lib/json.js";
import { field, input, named, select } from "./controls.js";

let document_;

export async function description() {
  document_ ??= await api.document();
  return document_;
}

/** Follows a reference, and looks through "or null". Call `description` first. */
export function resolve(schema) {
  const inner = schema.$ref
    ? document_.components.schemas[schema.$ref.split("/").at(-1)]
    : schema.anyOf?.length === 2 && schema.anyOf[1].type === "null" && schema.anyOf[0];
  return inner ? { ...resolve(inner), ...schema, $ref: undefined, anyOf: resolve(inner).anyOf } : schema;
}

export const bodyOf = (operation) => resolve(operation.requestBody.content["application/json"].schema);

export const only = (properties, keep) =>
  Object.fromEntries(Object.entries(properties).filter(([n]) => keep(n)));

/** `values()` gives only what was filled in, since the service chooses all that is left out. */
export function schemaFields(properties, choices = {}) {
  const fields = Object.entries(properties).map(([name, given]) => {
    const schema = resolve(given);
    const [control, read] = controlFor(schema, choices[name]);
    return { name, read, element: field(h("code", name), control, schema.description) };
  });
  const element = h(
    "div.fields",
    fields.map(({ element }) => element),
  );
  element.values = () =>
    Object.fromEntries(
      fields.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined),
    );
  return element;
}

function controlFor(schema, choices) {
  const fallback = schema.type === "array" ? null : (schema.default ?? null);
  const options = choices ?? schema.enum ?? (schema.type === "boolean" && [true, false]);
  if (options) {
    const control = select([
      [undefined, fallback === null ? "default" : `default (${fallback})`],
      ...named(options),
    ]);
    return [control, control.chosen];
  }
  const hints = { array: "separate with commas", object: '{"name": value}' };
  const shown = typeof fallback === "string" ? fallback : stringify(fallback);
  const control = input({ placeholder: fallback === null ? hints[schema.type] : shown });
  const readers = { string: (text) => text, array: (text) => text.split(",").map((item) => item.trim()) };
  return [control, () => (control.value ? (readers[schema.type] ?? parseTyped)(control.value) : undefined)];
}
