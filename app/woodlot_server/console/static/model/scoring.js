// Scoring a whole file.

import { dropZone } from "../forms/controls.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { busyWith, card, warnings } from "../lib/parts.js";
import { jobStatus } from "../pages/job.js";

/** Read a file as the model's was. Guessed afresh, the levels 1.1 and 1.10 would become one number. */
function readingFor({ columns }) {
  const couldBeMisread = (level) => typeof level === "string" && /\d/.test(level) && !/[a-df-z]/i.test(level);
  return {
    types: columns.filter(({ levels }) => levels?.some(couldBeMisread)).map(({ name }) => `${name}:categorical`),
    date_order: columns.find(({ date_order }) => date_order && date_order !== "ymd")?.date_order,
  };
}

export function scoringCard(model) {
  const [status, errors] = [h("div.stack"), h("div.errors")];
  const written = ["prediction", ...(model.classes ?? []).map((name) => `probability_${name}`)];
  async function score(file) {
    fill(status);
    const dataset = await api.upload(file, readingFor(await api.get(`${model.path}/schema`)));
    // A file that was scored before gets new predictions in place of its old ones.
    const keep = dataset.columns.map(({ name }) => name).filter((name) => !written.includes(name));
    const job = await api.post(`${model.path}/batch-predictions`, { dataset_id: dataset.id, keep });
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
      detail: "It is stored as a dataset, and comes back as CSV with a prediction in each row.",
    },
    zone,
    errors,
    status,
  );
}
