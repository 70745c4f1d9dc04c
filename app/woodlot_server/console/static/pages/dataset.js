import { columnTable } from "../forms/columns.js";
import { trainingForm } from "../forms/training.js";
import { api, isAdmin } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { card, link, pageHead, warnings } from "../lib/parts.js";

/** The files uploaded from this tab, by dataset id. The server keeps no file, so only these can be read again. */
export const uploads = new Map();

export async function datasetPage(id) {
  let dataset = await api.get(`datasets/${id}`);
  const head = h("div.stack");
  const showHead = () =>
    fill(
      head,
      pageHead({
        back: ["#/", "Start"],
        title: dataset.name,
        detail: `${count(dataset.n_rows, "row")} · ${count(dataset.columns.length, "column")}`,
        actions: link(`#/bootstrap/${dataset.id}`, "Bootstrap a column", "button"),
      }),
      warnings(dataset.warnings),
    );

  async function readAgain(column, type) {
    const [before, { file, options, isUnused }] = [dataset, uploads.get(dataset.id)];
    const others = (options.types ?? []).filter((one) => one.slice(0, one.lastIndexOf(":")) !== column);
    const corrected = { ...options, types: [...others, `${column}:${type}`] };
    // Where the earlier copy cannot be deleted, this one stays only if a model is trained on it.
    dataset = await api.upload(file, { ...corrected, temporary: !isAdmin() });
    uploads.set(dataset.id, { file, options: corrected, isUnused: true });
    history.replaceState(null, "", `#/datasets/${dataset.id}`);
    training.useDataset(dataset);
    showHead();
    if (isUnused && isAdmin()) await api.delete(`datasets/${before.id}`);
    return dataset;
  }

  // Each correction builds on the one before, and training waits for the last.
  let corrections = Promise.resolve();
  function correct(column, type) {
    const correction = corrections.catch(() => {}).then(() => readAgain(column, type));
    corrections = correction;
    correction.catch(() => corrections === correction && (corrections = Promise.resolve()));
    return correction;
  }

  const columns = columnTable(dataset, uploads.has(id) && correct);
  const training = await trainingForm(dataset, {
    columnChoices: columns.choices,
    onTarget: columns.markTarget,
    whenReady: () => corrections,
    onSubmit: () => uploads.has(dataset.id) && (uploads.get(dataset.id).isUnused = false),
  });
  return [showHead(), h("div.split.side-last", columns, card({ title: "Train a model" }, training))];
}
