// One version: its heading and tabs.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, word } from "../lib/format.js";
import { pageHead } from "../lib/parts.js";
import { overview } from "../model/overview.js";
import { tryIt } from "../model/try.js";
import { treesTab } from "../tree/tab.js";
import { aliasBadge } from "./models.js";
import { exportButtons, promoteButton } from "./versions.js";

const TABS = { "": ["Overview", overview], trees: ["Trees", treesTab], try: ["Try it", tryIt] };

export async function modelPage(name, version, tab = "") {
  const ref = `${name}@${version}`;
  const model = { ...(await api.get(`models/${ref}`)), ref, path: `models/${ref}` };
  const errors = h("div.errors");
  const detail = [
    word(model.algorithm) + (model.target === null ? "" : ` for ${model.target}`),
    count(model.features.length, "feature"),
    count(model.n_trees, "tree"),
    model.imported_from && `imported from ${model.imported_from}`,
  ];
  const tabLink = ([key, [text]]) =>
    h(
      "a",
      { href: `#/models/${name}/${version}${key && "/"}${key}`, "aria-current": key === tab && "page" },
      text,
    );
  return [
    pageHead({
      back: [`#/models/${name}`, "All versions"],
      title: [name, " ", h("span.muted", `version ${version}`)],
      badges: model.aliases.map((alias) => aliasBadge(alias)),
      detail: detail.filter(Boolean).join(" · "),
      actions: [exportButtons(ref, errors), promoteButton(model, errors, "primary")],
    }),
    errors,
    h("nav.tabs", { "aria-label": "Views of the model" }, Object.entries(TABS).map(tabLink)),
    await TABS[tab][1](model),
  ];
}
