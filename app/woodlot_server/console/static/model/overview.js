import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { setting } from "../lib/format.js";
import { stringify } from "../lib/json.js";
import { card, link, region, warnings } from "../lib/parts.js";
import { dependenceCard, importanceCard } from "./effects.js";
import { errorCards } from "./errors.js";
import { scoreCards } from "./scores.js";
import { lossCard, pruningCard, tuningCard } from "./search.js";

export async function overview(model) {
  // An export carries the scores, but not the reports behind them.
  const isTrainedHere = model.imported_from === null;
  const report = isTrainedHere && model.metrics && (await api.get(`${model.path}/validation`));
  return [
    warnings(model.warnings),
    model.metrics
      ? scoreCards(model.metrics)
      : h("p.notice", "No rows were held out for this version, so it has no scores."),
    h(
      "div.grid",
      report && errorCards(report),
      importanceCard(model),
      dependenceCard(model),
      report?.loss_curve && lossCard(model, report.loss_curve),
      isTrainedHere && model.algorithm === "tree" && pruningCard(model),
      isTrainedHere && parameterCard(model),
    ),
    isTrainedHere && model.n_trials > 0 && tuningCard(model),
  ];
}

function parameterCard({ path, dataset_id }) {
  const pair = ([name, value]) =>
    value !== null &&
    h("div", h("dt", h("code", name)), h("dd", { title: stringify(value) }, setting(value)));
  const list = region(async () =>
    h("dl.pairs", Object.entries((await api.getWritten(path)).params).map(pair)),
  );
  const actions = link(`#/datasets/${dataset_id}`, "Train another", "button small");
  return card({ title: "Parameters", detail: "The values that were really used.", actions }, list);
}
