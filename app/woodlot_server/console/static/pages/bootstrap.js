import { plot } from "../charts/plot.js";
import { field, folded, input, named, select } from "../forms/controls.js";
import { bodyOf, description, only, schemaFields } from "../forms/schema.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number, percent, when } from "../lib/format.js";
import { parseTyped } from "../lib/json.js";
import { card, empty, form, link, numeric, pageHead, region, stat, table, warnings } from "../lib/parts.js";

const ADVANCED = ["confidence", "n_resamples", "sample_size", "random_state", "exact"];

export async function bootstrapPage(id) {
  const head = pageHead({
    title: "Bootstrap",
    detail: "How sure is a mean, a median, or a difference between two groups?",
  });
  const [items, { paths }] = await Promise.all([api.all("datasets"), description()]);
  if (!id && !items.length) {
    const actions = h(
      "div.row.centre",
      link("#/", "Upload a file", "button"),
      link("#/bootstrap/example", "Use the penguin example", "button primary"),
    );
    return [head, empty("No datasets yet", "The bootstrap resamples a column of one.", actions)];
  }
  const dataset = id ? await api.get(`datasets/${id}`) : items[0];
  const listed = items.some((one) => one.id === dataset.id) ? items : [dataset, ...items];
  const isNamesake = (one) => listed.some((other) => other !== one && other.name === one.name);
  const option = (one) => [one.id, isNamesake(one) ? `${one.name} (${when(one.created_at)})` : one.name];
  const source = select(listed.map(option), dataset.id, {
    onchange: () => (location.hash = `#/bootstrap/${source.chosen()}`),
  });

  const { properties } = bodyOf(paths["/api/v1/datasets/{id}/bootstrap"].post);
  const ofTypes = (...types) =>
    named(dataset.columns.filter(({ type }) => types.includes(type)).map(({ name }) => name));
  const column = select(ofTypes("numeric", "boolean"), null, { required: true });
  const statistic = select(named(properties.statistic.enum), null, {
    onchange: () => (quantileField.hidden = statistic.chosen() !== "quantile"),
  });
  const quantile = input({ value: properties.quantile.default });
  const quantileField = Object.assign(field("Quantile", quantile), { hidden: true });
  const groups = groupFields(dataset, ofTypes("categorical", "boolean", "numeric"));
  const advanced = schemaFields(only(properties, (name) => ADVANCED.includes(name)));

  const result = region(
    async () => {
      const request = {
        column: column.chosen(),
        statistic: statistic.chosen(),
        quantile: quantileField.hidden ? undefined : parseTyped(quantile.value),
        ...groups.values(),
        ...advanced.values(),
      };
      return resultCard(request, await api.post(`datasets/${dataset.id}/bootstrap`, request));
    },
    { waits: true },
  );
  fill(result, empty("Nothing resampled yet", "Choose a column, and groups to compare if you like."));
  const fields = [
    field("Dataset", source),
    field("Column", column, properties.column.description),
    field("Statistic", statistic),
    quantileField,
    groups,
    folded("More options", advanced),
  ];
  return [head, h("div.split", h("div.card", form("Resample", result.refresh, fields)), result)];
}

function groupFields(dataset, options) {
  const column = select([[undefined, "No groups"], ...options], undefined, {
    onchange: () => levels.refresh(),
  });
  const levels = region(
    async () => {
      if (column.chosen() === undefined) return null;
      const [{ top_levels, n_distinct }] = (
        await api.getWritten(`datasets/${dataset.id}/profile`, { column: column.chosen() })
      ).columns;
      const values = top_levels?.map(({ value }) => value);
      // A numeric column lists no levels, and a large one only the commonest, so those are typed.
      const isListed = values?.length === Number(n_distinct);
      const typed = (i) =>
        Object.assign(input({ required: true, value: values?.[i] ?? "" }), {
          chosen() {
            return values ? this.value : parseTyped(this.value);
          },
        });
      const picker = (i) => (isListed ? select(named(values), values[i]) : typed(i));
      return h("div.pair", field("This group", picker(0)), field("minus this one", picker(1)));
    },
    { waits: true },
  );
  const element = h("div.stack", field("Compare by", column), levels);
  element.values = () => {
    const chosen = [...levels.querySelectorAll("select, input")].map((one) => one.chosen());
    return { group_by: column.chosen(), levels: chosen.length ? chosen : undefined };
  };
  return element;
}

function resultCard({ column, statistic, group_by }, reply) {
  const { estimate, lower, upper, confidence, groups, distribution } = reply;
  const write = (value) => number(value, upper - lower);
  const title = `The ${statistic} of ${column}${group_by === undefined ? "" : `: ${groups[0].level} minus ${groups[1].level}`}`;
  const interval = `${percent(confidence)} interval`;
  const verdict = reply.excludes_zero
    ? "The interval excludes zero."
    : "The interval includes zero, so the groups may not differ.";
  const row = ({ level, n_rows, estimate }) => [String(level), n_rows.toLocaleString("en"), write(estimate)];
  return card(
    {
      title,
      detail: `From ${count(reply.n_resamples, "resample")}. ${group_by === undefined ? "" : verdict}`,
    },
    h(
      "div.stats.plain",
      { role: "status" },
      stat("Estimate", write(estimate)),
      stat(interval, `${write(lower)} to ${write(upper)}`),
      stat("Standard error", number(reply.standard_error)),
    ),
    warnings(reply.warnings),
    distribution.density
      ? density(reply, interval, group_by === undefined ? `The ${statistic}` : "The difference")
      : h("p.notice", "Every resample gave the same value."),
    group_by !== undefined &&
      table([{ text: group_by }, numeric("Rows"), numeric(`The ${statistic}`)], groups.map(row)),
  );
}

function density({ estimate, lower, upper, distribution: { x, density } }, interval, label) {
  const points = x.map((value, i) => [value, density[i]]);
  const inside = points
    .filter(([value]) => value >= lower && value <= upper)
    .map(([value, height]) => [value, 0, height]);
  return plot({
    x: { label },
    y: { label: "Density", include: [0] },
    series: [
      { kind: "band", label: interval, points: inside },
      { label: "Resamples", points },
    ],
    marks: [{ x: estimate, label: "Estimate" }],
    height: 280,
  });
}
