import { h } from "../lib/dom.js";
import { count, isHigherBetter, score, SCORES, word } from "../lib/format.js";
import { stat } from "../lib/parts.js";

/** Each score beside that of a constant guess. */
export function scoreCards(metrics) {
  const task = "rmse" in metrics ? "regression" : "classification";
  const one = (name) => {
    const [value, baseline, spread] = [metrics[name], metrics.baseline[name], metrics.spread?.[name]];
    const isBetter = isHigherBetter(name) ? value > baseline : value < baseline;
    return stat(
      word(name),
      [score(name, value), spread > 0 && h("small", ` ± ${score(name, Number(spread.toPrecision(2)))}`)],
      value !== null &&
        h(
          "div.verdict",
          h("span", { class: isBetter ? "better" : "worse" }, isBetter ? "Beats" : "Does not beat"),
          ` the baseline’s ${score(name, baseline)}`,
        ),
    );
  };
  const method = metrics.method === "dataset" ? "Measured on" : `Measured by ${word(metrics.method)}, on`;
  const guess = task === "regression" ? "the same number" : "the shares of the classes";
  const spread = metrics.spread ? " ± is the standard deviation across folds." : "";
  const names = [...SCORES[task], ...(typeof metrics.loss === "number" ? ["loss"] : [])];
  const shuffled = (name) => `${word(name)} ${score(name, metrics.shuffled[name])}`;
  return h(
    "section.stack.snug",
    { "aria-label": "Scores" },
    h("div.stats", names.map(one)),
    h("p.help", `${method} ${count(metrics.n_rows, "row")}. The baseline always predicts ${guess}.${spread}`),
    metrics.shuffled &&
      h("p.help", `Within the training dates, shuffled folds give ${names.map(shuffled).join(", ")}.`),
  );
}
