// Why one row got its prediction.

import { waterfall } from "../charts/bars.js";
import { named, select } from "../forms/controls.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { setting } from "../lib/format.js";
import { card, region } from "../lib/parts.js";
import { treePicker } from "../tree/tab.js";
import { treeViewer } from "../tree/viewer.js";

const SCALES = {
  prediction: "the prediction",
  probability: "the probability",
  log_odds: "the log-odds",
  log: "the logarithm of the prediction",
  raw_score: "the raw score",
};

export function shapCard(model, row, predicted) {
  const chart = region(async () => {
    const { features, scale, classes, base_value, contributions } = await api.post(`${model.path}/explain`, {
      rows: [row],
    });
    const isByClass = Array.isArray(base_value);
    const shown = h("div.stack.snug");
    function show(k) {
      const [base, values] = isByClass
        ? [base_value[k], contributions[0][k]]
        : [base_value, contributions[0]];
      const step = (name, i) => ({
        label: [name, h("span.muted", ` = ${setting(row[name] ?? "missing")}`)],
        value: values[i],
      });
      const meaning = `SHAP values: what each column adds to ${SCALES[scale]}${classes ? ` of ${classes[k]}` : ""}.`;
      return fill(shown, waterfall(base, features.map(step)), h("p.help", meaning));
    }
    if (!isByClass) return show(0);
    const picker = select(named(classes), predicted, {
      class: "small",
      "aria-label": "Class to explain",
      onchange: () => show(picker.selectedIndex),
    });
    fill(actions, picker);
    return show(picker.selectedIndex);
  });
  const actions = h("div");
  return card({ title: "Why", detail: "From the average row to this one.", actions }, chart);
}

export function pathCard(model, row) {
  const path = region(async (index = 0) => {
    const [{ nodes, conditions }] = (await api.post(`${model.path}/trees/${index}/paths`, { rows: [row] }))
      .paths;
    const steps =
      conditions.length > 0 &&
      h(
        "ol.steps",
        conditions.map((condition) => h("li", condition)),
      );
    return [steps, await treeViewer(model, index, nodes)];
  });
  const detail = model.n_trees > 1 ? "Its way through one of the trees." : "Its way through the tree.";
  return card({ title: "Path of the row", detail, actions: treePicker(model, path.refresh) }, path);
}
