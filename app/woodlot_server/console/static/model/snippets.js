// The request that the form made, as code to paste.

import { choice } from "../forms/controls.js";
import { API, usesKeys } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { stringify } from "../lib/json.js";
import { card } from "../lib/parts.js";

const PYTHON_WORDS = { null: "None", true: "True", false: "False" };

/** Nothing is special to a shell inside single quotes, so only they need care. */
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curl({ path }, row, interval) {
  const url = new URL(`${API}${path}/predict${interval ? `?interval=${interval}` : ""}`, location.href);
  return [
    `curl ${quoted(url.href)}`,
    usesKeys() && '-H "Authorization: Bearer $WOODLOT_API_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(stringify({ rows: [row] }))}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}

function python({ ref }, row, interval) {
  const address = new URL(".", location.href).href.replace(/\/$/, "");
  const cell = ([name, value]) => `    ${stringify(name)}: ${stringify(value, PYTHON_WORDS)},\n`;
  return `from woodlot_client import Client

row = {
${Object.entries(row).map(cell).join("")}}
client = Client(${stringify(address)})${usesKeys() ? "  # reads WOODLOT_API_KEY" : ""}
print(client.predict(${stringify(ref)}, [row]${interval ? `, interval=${interval}` : ""}).to_dict())`;
}

let language = curl;

export function snippetCard(model, row, interval) {
  const code = h("pre", { tabindex: 0 });
  const show = (chosen) => fill(code, (language = chosen)(model, row, interval));
  async function onclick() {
    // Browsers lend their clipboard only to HTTPS and localhost.
    if (!isSecureContext) return getSelection().selectAllChildren(code);
    await navigator.clipboard.writeText(code.textContent);
    fill(copy, "Copied");
    setTimeout(() => fill(copy, "Copy"), 1500);
  }
  const copy = h("button.small", { onclick }, isSecureContext ? "Copy" : "Select");
  const actions = [
    choice(
      "Language",
      [
        [curl, "curl"],
        [python, "Python"],
      ],
      language,
      show,
    ),
    copy,
  ];
  return card({ title: "The same request", actions }, show(language));
}
