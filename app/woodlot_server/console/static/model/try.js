import { bars } from "../charts/bars.js";
import { colour } from "../charts/plot.js";
import { select } from "../forms/controls.js";
import { api, Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { card, form, prose, region, stat, warnings } from "../lib/parts.js";
import { pathCard, shapCard } from "./reasons.js";
import { rowFields } from "./row.js";
import { scoringCard } from "./scoring.js";
import { snippetCard } from "./snippets.js";

const COVERAGES = [0.5, 0.8, 0.9, 0.95, 0.99];
const MAX_CLASSES = 8;

/** Gives these refusals in place of throwing them, since there is something to show all the same. */
function allowing(...codes) {
  return (error) => (codes.includes(error.code) ? error : Promise.reject(error));
}

export async function tryIt(model) {
  const [{ columns }, examples] = await Promise.all([
    api.getWritten(`${model.path}/schema`),
    model.imported_from
      ? {}
      : api
          .getWritten(`datasets/${model.dataset_id}/rows`, { limit: 1 })
          .catch(allowing("dataset_not_found")),
  ]);
  const fields = rowFields(columns, examples.rows?.[0]);
  const coverage = select(
    COVERAGES.map((share) => [share, `${percent(share)} coverage`]),
    0.9,
    {
      class: "small",
      "aria-label": "Coverage",
      onchange: () => results.refresh().then(() => coverage.focus()),
    },
  );

  const results = region(async () => {
    const row = fields.values();
    const predict = (interval) => api.post(`${model.path}/predict`, { rows: [row] }, { interval });
    const wanted = model.metrics ? coverage.chosen() : null;
    const attempt = await predict(wanted).catch(allowing("no_calibration", "interval_too_high"));
    const [reply, interval] = attempt instanceof Problem ? [await predict(null), null] : [attempt, wanted];
    const whyNone =
      attempt instanceof Problem
        ? attempt.message
        : "No rows were held out for this version, so it gives no interval.";
    return [
      card(
        { title: "Prediction", actions: model.metrics && coverage },
        prediction(model, reply, interval),
        !interval && h("p.help", prose(whyNone)),
        warnings(reply.warnings),
      ),
      shapCard(model, row, reply.predictions[0]),
      pathCard(model, row),
      snippetCard(model, row, interval),
    ];
  });
  results.classList.add("loose");

  async function submit() {
    await results.refresh();
    if (results.offsetLeft === rowCard.offsetLeft) results.scrollIntoView(); // They are stacked, as on a phone.
  }
  const detail = examples.rows
    ? "It starts as the dataset’s first. Empty is missing."
    : "Empty means missing.";
  const rowCard = card({ title: "A row", detail }, form("Predict", submit, fields));
  return h("div.split.around", rowCard, results, scoringCard(model));
}

function prediction(
  { target },
  { predictions, classes, probabilities, intervals, prediction_sets },
  interval,
) {
  const [low, high] = intervals?.[0] ?? [];
  const write = (value) => (classes ? String(value) : number(value, high - low));
  const range = intervals ? `${write(low)} to ${write(high)}` : prediction_sets?.[0].join(", ");
  const bar = (share, k) => ({
    label: String(classes[k]),
    to: share,
    text: percent(share),
    colour: colour(k),
  });
  return [
    h(
      "div.stats.plain",
      { role: "status" },
      stat(target ?? "Prediction", write(predictions[0])),
      interval && stat(`${percent(interval)} ${classes ? "prediction set" : "interval"}`, range),
    ),
    classes &&
      bars(
        probabilities[0]
          .map(bar)
          .sort((a, b) => b.to - a.to)
          .slice(0, MAX_CLASSES),
        [0, 1],
      ),
  ];
}
