// JSON that keeps numbers as written. To the API 1 is a count and 1.0 a share, and an id may exceed 2^53.

export class Written {
  constructor(text) {
    this.text = text;
  }
  toString() {
    return this.text;
  }
}

export function parse(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" ? new Written(context?.source ?? String(value)) : value,
  );
}

const longIntegers = new Map();

/** Plain numbers, but for whole ones that a double would round, such as a class that is a 64-bit id. */
export function parseReply(text) {
  if (!/[[:,]-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source = "" } = {}) => {
    if (Number.isSafeInteger(value) || !/^-?\d+$/.test(source)) return value;
    // One object for each, so that === still compares them.
    if (!longIntegers.has(source)) longIntegers.set(source, new Written(source));
    return longIntegers.get(source);
  });
}

/** What someone typed: JSON if it is, and else text, which the API accepts or explains. */
export function parseTyped(text) {
  try {
    return parse(text.trim().replace(/^(-?)\.(?=\d)/, "$10."));
  } catch {
    return text;
  }
}

/** With `words`, the same value in another language's spelling of null, true and false. */
export function stringify(value, words = {}) {
  const write = (item) => stringify(item, words);
  if (value instanceof Written) return value.text;
  if (Array.isArray(value)) return `[${value.map(write).join(", ")}]`;
  if (typeof value === "string") return JSON.stringify(value);
  if (value === null || typeof value !== "object") return words[value] ?? JSON.stringify(value);
  const pairs = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${pairs.map(([key, item]) => `${write(key)}: ${write(item)}`).join(", ")}}`;
}
