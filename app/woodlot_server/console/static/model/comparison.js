import { h } from "../lib/dom.js";
import { isHigherBetter, score, SCORES, setting, when, word } from "../lib/format.js";
import { stringify } from "../lib/json.js";
import { badge, table } from "../lib/parts.js";

/** A column for each version, headed by `title(version)` and ending in `actions(version)`. */
export function comparison(versions, title, actions) {
  const line = (label, cell) => [label, ...versions.map((version) => cell(version) ?? h("span.muted", "–"))];
  // Scores of different targets, or of different rows, are not rivals.
  const tests = versions.map(({ target, task, dataset_sha256, metrics }) =>
    stringify([target, task, dataset_sha256, metrics?.n_rows]),
  );
  const areRivals = versions.length > 1 && new Set(tests).size === 1;

  function scoreLine(name) {
    const values = versions.map(({ metrics }) => metrics?.[name] ?? []).flat();
    const best = (isHigherBetter(name) ? Math.max : Math.min)(...values);
    const cell = ({ metrics }) =>
      metrics && name in metrics
        ? h(areRivals && metrics[name] === best ? "strong.best" : "span", score(name, metrics[name]))
        : null;
    return line(word(name), cell);
  }

  const written =
    (name) =>
    ({ params }) =>
      Object.hasOwn(params, name) ? setting(params[name]) : null;
  const differing = [...new Set(versions.flatMap(({ params }) => Object.keys(params)))].filter(
    (name) => new Set(versions.map(written(name)).filter(Boolean)).size > 1,
  );
  const rows = [
    line(
      "Algorithm",
      ({ algorithm, imported_from }) => word(algorithm) + (imported_from ? `, from ${imported_from}` : ""),
    ),
    line("Target", ({ target }) => target),
    ...[...new Set(versions.flatMap(({ task }) => SCORES[task]))].map(scoreLine),
    line("Measured on", ({ metrics }) => metrics && word(metrics.method)),
    line("Features", ({ features }) => features.length.toLocaleString("en")),
    line("Trees", ({ n_trees }) => n_trees.toLocaleString("en")),
    ...differing.map((name) => line(h("code", name), written(name))),
    line("Warnings", ({ warnings }) => (warnings.length ? badge(warnings.length, "wary") : null)),
    line("Added", ({ created_at }) => when(created_at)),
    line(h("span.unseen", "Actions"), actions),
  ];
  return h(
    "div.comparison",
    table([h("span.unseen", "Property"), ...versions.map((one) => ({ text: title(one) }))], rows),
  );
}
