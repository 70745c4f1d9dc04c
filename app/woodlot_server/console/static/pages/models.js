import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { score, SCORES, when, word } from "../lib/format.js";
import { paged } from "../lib/paged.js";
import { badge, empty, link, minor, pageHead, table } from "../lib/parts.js";

export const PRODUCTION = "production";
export const aliasBadge = (alias, text = alias) => badge(text, alias === PRODUCTION && "good");

async function row({ name, latest_version, aliases }) {
  const { algorithm, target, task, metrics, created_at } = await api.get(`models/${name}@${latest_version}`);
  const [first] = SCORES[task];
  return [
    link(`#/models/${name}`, name),
    link(`#/models/${name}/${latest_version}`, `Version ${latest_version}`, "unbroken"),
    h("span.unbroken", word(algorithm)),
    target,
    metrics && h("span.unbroken", h("span.muted", word(first), " "), score(first, metrics[first])),
    h(
      "div.row",
      Object.entries(aliases).map(([alias, version]) => aliasBadge(alias, `${alias}: ${version}`)),
    ),
    h("span.muted.unbroken", when(created_at)),
  ];
}

export function modelsPage() {
  const heads = [
    "Model",
    "Newest",
    minor("Algorithm"),
    minor("Target"),
    "Score",
    minor("Aliases"),
    minor("Added"),
  ];
  const list = paged("models", 20, async (models) =>
    models.length
      ? h("div.card", table(heads, await Promise.all(models.map(row))))
      : empty(
          "No models yet",
          "The first takes under a minute.",
          link("#/", "Train a model", "button primary"),
        ),
  );
  return [
    pageHead({
      title: "Models",
      detail: "Open one to compare its versions and choose which is in production.",
    }),
    list,
  ];
}
