import { h } from "../lib/dom.js";
import { card, region } from "../lib/parts.js";
import { treeViewer } from "./viewer.js";

export function treePicker({ n_trees }, onPick) {
  const onchange = ({ target }) => target.reportValidity() && onPick(target.valueAsNumber);
  const index = h("input.small.index", {
    type: "number",
    min: 0,
    max: n_trees - 1,
    value: 0,
    required: true,
    onchange,
  });
  return (
    n_trees > 1 && h("label.row.tight.muted", "Tree", index, `(0 to ${(n_trees - 1).toLocaleString("en")})`)
  );
}

export function treesTab(model) {
  const viewer = region((index = 0) => treeViewer(model, index));
  const detail =
    "Click a node to fold or unfold it, or use the arrow keys. Thicker branches carry more rows.";
  return card(
    {
      title: model.n_trees > 1 ? "The trees" : "The tree",
      detail,
      actions: treePicker(model, viewer.refresh),
    },
    viewer,
  );
}
