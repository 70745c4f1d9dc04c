// Scoring a whole file.

import { dropZone } from "../forms/controls.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { busyWith, card, warnings } from "../lib/parts.js";
import { jobStatus } from "../pages/job.js";

export function scoringCard(model) {
  const [status, errors] = [h("div.stack"), h("div.errors")];
  const written = ["prediction", ...(model.classes ?? []).map((name) => `probability_${name}`)];
  async function score(file) {
    fill(status);
    const dataset = await api.upload(file, { model: `${model.name}@${model.version}`, temporary: true });
    // A file that was scored before gets new predictions in place of its old ones.
    const keep = dataset.columns.map(({ name }) => name).filter((name) => !written.includes(name));
    const request = { dataset_id: dataset.id, keep, temporary: true };
    const job = await api.post(`${model.path}/batch-predictions`, request);
    const replaced = dataset.columns
      .filter(({ name }) => written.includes(name))
      .map(({ name }) => ({ message: `The file’s own column '${name}' is replaced by the model’s.` }));
    fill(status, warnings([...dataset.warnings, ...replaced]), jobStatus(job));
  }
  const zone = dropZone("Drop a file, or choose one", "It needs the model’s columns", (file) =>
    busyWith(zone, errors, () => score(file)),
  );
  zone.classList.add("small");
  return card(
    {
      title: "Score a file",
      detail: "It comes back as CSV with a prediction in each row. The server keeps both only for a while.",
    },
    zone,
    errors,
    status,
  );
}
