// Where a model went wrong on the rows that were held out.

import { colour, plot } from "../charts/plot.js";
import { extent } from "../charts/scales.js";
import { h } from "../lib/dom.js";
import { count, number, percent } from "../lib/format.js";
import { card } from "../lib/parts.js";

export function errorCards({ classes, confusion_matrix, roc, residuals, metrics }) {
  if (residuals) return residualCards(residuals, metrics.n_rows);
  if (!confusion_matrix) return null;
  return [confusionCard(classes, confusion_matrix), roc.length > 0 && rocCard(classes, roc)];
}

function confusionCard(classes, matrix) {
  const row = (counts, truth) => {
    const total = counts.reduce((a, b) => a + b) || 1;
    const cell = (n, guess) =>
      h(
        "td",
        {
          class: !n ? "none" : guess === truth ? "right" : "wrong",
          title: `${percent(n / total)} of the row`,
          style: { "--share": n / total },
        },
        number(n),
      );
    return h(
      "tr",
      h("th", { scope: "row", title: String(classes[truth]) }, String(classes[truth])),
      counts.map(cell),
    );
  };
  const heads = classes.map((name) => h("th", { scope: "col", title: String(name) }, String(name)));
  return card(
    { title: "Confusion matrix", detail: "Rows are the true classes, and columns the predicted ones." },
    h(
      "div.scroll.tall",
      { tabindex: 0 },
      h("table.confusion", h("thead", h("tr", h("td"), heads)), h("tbody", matrix.map(row))),
    ),
  );
}

function rocCard(classes, curves) {
  const line = ({ positive_class, false_positive_rate, true_positive_rate }) => ({
    label: String(positive_class),
    colour: colour(classes.indexOf(positive_class)),
    points: false_positive_rate.map((rate, i) => [rate, true_positive_rate[i]]),
  });
  const chance = {
    kind: "guide",
    label: "Guessing",
    points: [
      [0, 0],
      [1, 1],
    ],
  };
  return card(
    { title: "ROC curve", detail: "Each class against the rest. The nearer the top left, the better." },
    plot({
      x: { label: "False positive rate" },
      y: { label: "True positive rate" },
      series: [chance, ...curves.map(line)],
      height: 220,
    }),
  );
}

function residualCards({ sample, mean, std }, nRows) {
  const ends = extent(sample.map(([prediction]) => prediction));
  const rows =
    sample.length < nRows ? `A sample of ${count(sample.length, "held-out row")}` : "Every held-out row";
  const scatter = (label, points, guide) =>
    plot({
      x: { label: "Predicted", padding: 0.03 },
      y: { label },
      series: [
        { kind: "dots", points },
        { kind: "guide", points: ends.map((x) => [x, guide(x)]) },
      ],
    });
  return [
    card(
      { title: "Actual against predicted", detail: `${rows}. A perfect model stays on the line.` },
      scatter(
        "Actual",
        sample.map(([prediction, residual]) => [prediction, prediction + residual]),
        (x) => x,
      ),
    ),
    card(
      {
        title: "Residuals",
        detail: `Actual minus predicted: mean ${number(mean)}, standard deviation ${number(std)}.`,
      },
      scatter("Residual", sample, () => 0),
    ),
  ];
}
