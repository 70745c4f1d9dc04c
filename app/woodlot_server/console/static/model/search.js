// How the model's size and settings were chosen.

import { colour, plot } from "../charts/plot.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number, score, SCORES, setting, word } from "../lib/format.js";
import { badge, card, empty, numeric, region, table } from "../lib/parts.js";

export function lossCard({ algorithm }, { loss, n_estimators, values }) {
  const unit = algorithm === "boosting" ? "Rounds" : "Trees";
  return card(
    { title: "Held-out loss", detail: `The error on unseen rows as ${unit.toLowerCase()} are added.` },
    plot({
      x: { label: unit, kind: "whole" },
      y: { label: word(loss) },
      series: [{ points: n_estimators.map((n, i) => [n, values[i]]) }],
      height: 220,
    }),
  );
}

export function pruningCard({ path, task }) {
  const chart = region(async () => {
    const [{ steps }, tree] = await Promise.all([
      api.get(`${path}/pruning-path`),
      api.get(`${path}/trees/0`, { format: "list", max_depth: 0 }),
    ]);
    const scored = steps.filter(({ cv_error }) => cv_error !== null);
    if (!scored.length) return empty(null, "No rows were held out, so the sizes were not compared.");
    const nLeaves = (tree.n_nodes + 1) / 2;
    const range = ({ n_leaves, cv_error, cv_standard_error: error }) => [
      n_leaves,
      cv_error - error,
      cv_error + error,
    ];
    return plot({
      x: { label: "Leaves", kind: "log" },
      y: { label: word(task === "regression" ? "squared_error" : "brier") },
      series: [
        { kind: "band", label: "One standard error", points: scored.map(range) },
        { label: "Cross-validated error", points: scored.map((step) => [step.n_leaves, step.cv_error]) },
      ],
      marks: [{ x: nLeaves, label: `Kept: ${count(nLeaves, "leaf", "leaves")}` }],
      height: 220,
    });
  });
  return card(
    { title: "Pruning", detail: "The error at each size that the tree could be cut back to." },
    chart,
  );
}

export function tuningCard({ path, task }) {
  const content = region(async () => {
    const [{ loss, best, trials }, written] = await Promise.all([
      api.get(`${path}/trials`),
      api.getWritten(`${path}/trials`),
    ]);
    const names = [...new Set(trials.flatMap(({ params }) => Object.keys(params)))];
    const scores = SCORES[task].filter((name) => name !== loss);
    const ranked = [...trials.keys()].sort(
      (a, b) => (trials[a].loss ?? Infinity) - (trials[b].loss ?? Infinity),
    );
    const row = (i) => {
      const { params } = written.trials[i];
      return [
        h("span.unbroken", `${i + 1} `, i === best && badge("best", "good")),
        number(trials[i].loss),
        ...scores.map((name) => (trials[i].scores ? score(name, trials[i].scores[name]) : "–")),
        ...names.map((name) => (name in params ? setting(params[name]) : h("span.muted", "default"))),
      ];
    };
    const dots = (indices) =>
      indices.filter((i) => trials[i].loss !== null).map((i) => [i + 1, trials[i].loss]);
    const series = [
      { kind: "dots", colour: "var(--muted)", points: dots(ranked.slice(1)) },
      { kind: "dots", colour: colour(0), label: "Best", points: dots([best]) },
    ];
    const list = table(
      [
        "Trial",
        ...[loss, ...scores].map((name) => numeric(word(name))),
        ...names.map((name) => numeric(h("code", name))),
      ],
      ranked.map(row),
    );
    list.classList.add("tall");
    list.tabIndex = 0;
    return [
      trials[best].loss !== null &&
        plot({
          x: { label: "Trial", kind: "whole", padding: 0.03 },
          y: { label: word(loss) },
          series,
          height: 170,
        }),
      list,
    ];
  });
  return card(
    {
      title: "Tuning",
      detail:
        "The best trial’s score is flattered by its having won. The scores at the top of the page are not.",
    },
    content,
  );
}
