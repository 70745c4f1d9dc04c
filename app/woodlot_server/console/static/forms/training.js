import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { word } from "../lib/format.js";
import { form, unlessReplacing } from "../lib/parts.js";
import { choice, field, folded, input, named, select } from "./controls.js";
import { bodyOf, description, only, resolve, schemaFields } from "./schema.js";

function suggestName(fileName) {
  const stem = fileName.split(".")[0].replace(/[^\w-]+/g, "-");
  return stem.replace(/^[^A-Za-z]+|-+$/g, "").slice(0, 64) || "model";
}

/** `columnChoices()` gives the fields of the request that the table of columns settles. */
export async function trainingForm(dataset, { columnChoices, onTarget, whenReady, onSubmit }) {
  const { mapping } = bodyOf((await description()).paths["/api/v1/models"].post).discriminator;
  const requests = Object.fromEntries(
    Object.entries(mapping).map(([name, $ref]) => [name, resolve({ $ref })]),
  );
  let algorithm = Object.keys(requests).find((name) => requests[name].properties.algorithm.default);
  const shared = requests[algorithm].properties;
  const columns = dataset.columns.map(({ name }) => name);

  const target = select([[undefined, "Choose a column"], ...named(columns)], undefined, {
    required: true,
    onchange: () => onTarget(target.chosen()),
  });
  target.options[0].value = "";
  const name = input({ value: suggestName(dataset.name), required: true });
  const validation = schemaFields(resolve(shared.validation).properties, { group: columns, time: columns });
  const tune = schemaFields(resolve(shared.tune).properties);
  const more = schemaFields(
    only(shared, (name) => ["task", "weight"].includes(name)),
    { weight: columns },
  );

  const [params, summary] = [h("div"), h("p.help")];
  const choose = (chosen) => {
    algorithm = chosen;
    const { properties, description } = resolve(requests[chosen].properties.params);
    // The number of trees goes first: it decides whether a booster chooses the rest by itself.
    fill(params, schemaFields({ ...only(properties, (name) => name === "n_estimators"), ...properties }));
    fill(summary, description);
  };
  choose(algorithm);
  const algorithms = Object.keys(requests)
    .sort((a, b) => (b === algorithm) - (a === algorithm))
    .map((name) => [name, word(name)]);

  async function train() {
    await whenReady();
    const request = {
      name: name.value.trim(),
      dataset_id: dataset.id,
      target: target.chosen(),
      algorithm,
      ...columnChoices(),
      ...more.values(),
      params: params.firstChild.values(),
      validation: validation.values(),
      tune: Object.keys(tune.values()).length ? tune.values() : undefined,
    };
    const job = await unlessReplacing((force) => api.post("models", { ...request, force }));
    onSubmit();
    location.hash = `#/jobs/${job.id}`;
  }

  const element = form(
    "Train",
    train,
    field("Target", target, shared.target.description),
    field("Model name", name),
    h("div.field", choice("Algorithm", algorithms, algorithm, choose, "choices"), summary),
    h(
      "div",
      folded("Parameters", params),
      folded("Validation", validation),
      folded("Tuning", tune),
      folded("Task and weights", more),
    ),
  );
  /** For a file that was read again: the columns are the same, and so is all that was filled in. */
  element.useDataset = (next) => (dataset = next);
  return element;
}
