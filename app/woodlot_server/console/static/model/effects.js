// Which columns matter, and how.

import { bars } from "../charts/bars.js";
import { colour, plot } from "../charts/plot.js";
import { choice, named, select } from "../forms/controls.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number, percent } from "../lib/format.js";
import { card, empty, region, warnings } from "../lib/parts.js";

const MAX_BARS = 12;
const rest = (n, what) => n > MAX_BARS && h("p.help", `The first ${MAX_BARS} of ${count(n, what)}.`);

export function importanceCard(model) {
  const chart = region(async (method = "gain") => {
    const reply = await api.get(`${model.path}/importance`, { method });
    const bar = ({ feature, importance }) => ({
      label: feature,
      to: importance,
      text: (method === "gain" ? percent : number)(importance),
    });
    const meaning =
      method === "gain"
        ? "Each column’s share of what the splits gained."
        : "The rise in the error when the column is shuffled.";
    return [
      bars(reply.importances.slice(0, MAX_BARS).map(bar)),
      h("p.help", meaning),
      rest(reply.importances.length, "column"),
      warnings(reply.warnings),
    ];
  });
  const methods = [
    ["gain", "Gain"],
    ["permutation", "Permutation"],
  ];
  const actions = model.imported_from === null && choice("Method", methods, "gain", chart.refresh);
  return card({ title: "Importance", detail: "Which columns the model leans on.", actions }, chart);
}

export function dependenceCard(model) {
  const head = { title: "Partial dependence", detail: "The mean prediction as one column varies." };
  if (model.imported_from)
    return card(head, empty(null, "This needs the training rows, which an imported model does not bring."));
  const feature = select(named(model.features), null, {
    class: "small",
    "aria-label": "Column to vary",
    onchange: () => chart.refresh(feature.chosen()),
  });
  const schema = api.get(`${model.path}/schema`);
  const chart = region(async (name) => {
    const [reply, { columns }] = await Promise.all([
      api.get(`${model.path}/partial-dependence`, { feature: name }),
      schema,
    ]);
    if (name === undefined) feature.value = model.features.indexOf(reply.feature);
    const { type } = columns.find(({ name }) => name === reply.feature);
    if (!reply.grid.length) return empty(null, "This column has no values.");
    return [
      type === "numeric" || type === "datetime" ? curves(reply, type, model) : levels(reply),
      warnings(reply.warnings),
    ];
  });
  return card({ ...head, actions: feature }, chart);
}

/** Of two classes the second says it all. */
const shownClasses = (classes) => [...classes.keys()].slice(classes.length === 2 ? 1 : 0);

function curves({ feature, grid, average, classes }, type, { target }) {
  // Times are drawn as they were written, and JavaScript would move them to the browser's zone.
  const xs =
    type === "datetime"
      ? grid.map((time) => Date.parse(time.replace(/(T[\d:.]+).*$/, "$1Z")))
      : grid.map(Number);
  const points = (pick) => xs.map((x, i) => [x, pick(average[i])]).filter(([x]) => Number.isFinite(x));
  const series = classes
    ? shownClasses(classes).map((k) => ({
        label: String(classes[k]),
        colour: colour(k),
        points: points((shares) => shares[k]),
      }))
    : [{ points: points((mean) => mean) }];
  const y = classes ? { label: "Probability", include: [0] } : { label: target };
  return plot({
    x: { label: feature, kind: type === "datetime" ? "time" : "linear" },
    y,
    series,
    height: 220,
  });
}

function levels({ grid, average, classes }) {
  const chart = (pick, write, tint, include) =>
    bars(
      grid.slice(0, MAX_BARS).map((level, i) => ({
        label: String(level),
        to: pick(average[i]),
        text: write(pick(average[i])),
        colour: tint,
      })),
      include,
    );
  const ofClass = (k) => [
    h("h3", `Probability of ${classes[k]}`),
    chart((shares) => shares[k], percent, colour(k), [0, 1]),
  ];
  return [
    h(
      "div.scroll.tall.stack.snug",
      { tabindex: 0 },
      classes ? shownClasses(classes).map(ofClass) : chart((mean) => mean, number),
    ),
    rest(grid.length, "level"),
  ];
}
