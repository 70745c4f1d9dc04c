import { dropZone, folded } from "../forms/controls.js";
import { description, only, schemaFields } from "../forms/schema.js";
import { api, isAdmin } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { paged } from "../lib/paged.js";
import { action, busyWith, card, confirm, link, minor, numeric, table } from "../lib/parts.js";
import { uploads } from "./dataset.js";

export async function startPage() {
  const { parameters } = (await description()).paths["/api/v1/datasets"].post;
  const known = Object.fromEntries(
    parameters.filter((one) => one.in === "query").map((one) => [one.name, one.schema]),
  );
  const options = schemaFields(only(known, (name) => !["name", "model", "temporary"].includes(name)));
  const errors = h("div.errors");
  const upload = (file) =>
    busyWith(zone, errors, async () => {
      const { id } = await api.upload(file, options.values());
      uploads.set(id, { file, options: options.values(), isUnused: true });
      location.hash = `#/datasets/${id}`;
    });
  const zone = dropZone("Drop a file here, or choose one", "CSV, Excel, Parquet, Arrow or JSON", upload);
  return h(
    "div.narrow.stack.loose",
    h(
      "header.hero",
      h("h1", "Grow a model from a table"),
      h(
        "p.muted",
        "Choose the column to predict. Woodlot trains the trees, tests them on unseen rows and shows how they decide.",
      ),
    ),
    h(
      "div.stack",
      zone,
      errors,
      h(
        "div.row.centre",
        h("span.muted", "No file at hand?"),
        link("#/datasets/example", "Use the penguin example", "button primary"),
      ),
      folded(
        "If a file is read wrongly",
        h("p.muted", "Woodlot guesses all of these. Set one, and drop the file again."),
        options,
      ),
    ),
    datasetList(),
  );
}

function datasetList() {
  const errors = h("div.errors");
  const remove =
    ({ id, name }) =>
    async () => {
      if (
        !(await confirm(
          `Delete ${name}?`,
          "Its rows are gone for good. Models that learnt from it stay.",
          "Delete",
        ))
      )
        return;
      await api.delete(`datasets/${id}`);
      await list.refresh();
    };
  const row = (dataset) => [
    link(`#/datasets/${dataset.id}`, dataset.name),
    dataset.n_rows.toLocaleString("en"),
    dataset.columns.length.toLocaleString("en"),
    h("span.muted.unbroken", when(dataset.created_at)),
    isAdmin() &&
      action("Delete", errors, remove(dataset), {
        class: "quiet small",
        "aria-label": `Delete ${dataset.name}`,
      }),
  ];
  const heads = [
    "Name",
    numeric("Rows"),
    minor("Columns", "numeric"),
    minor("Added"),
    numeric(h("span.unseen", "Actions")),
  ];
  const list = paged(
    "datasets",
    10,
    (items) => items.length > 0 && card({ title: "Your datasets" }, errors, table(heads, items.map(row))),
  );
  return list;
}
