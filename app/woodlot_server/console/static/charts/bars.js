// Charts that are rows of labelled bars. They are HTML, so long names wrap and a screen reader reads them.

import { h } from "../lib/dom.js";
import { count, number, signed } from "../lib/format.js";
import { extent } from "./scales.js";

const MAX_STEPS = 10;

/** A bar is `{ label, from, to, text, colour }`. The track spans the bars and `include`. */
export function bars(items, include = [0]) {
  const [low, high] = extent([...include, ...items.flatMap(({ from = 0, to }) => [from, to])]);
  const share = (length) => `${(100 * length) / (high - low || 1)}%`;
  const row = ({ label, from = 0, to, text, colour, kind }) => {
    const style = {
      left: share(Math.min(from, to) - low),
      width: share(Math.abs(to - from)),
      "--colour": colour ?? "",
    };
    return h(
      "li",
      { class: kind },
      h("span.bar-label", label),
      h("span.track", (to !== from || kind) && h("i", { style })),
      h("span.numeric", text),
    );
  };
  return h("ul.bars", items.map(row));
}

/** From `base`, by each step's `value`, to their sum. The smallest steps are taken together. */
export function waterfall(base, steps) {
  const shown = steps.toSorted((a, b) => Math.abs(b.value) - Math.abs(a.value));
  if (shown.length > MAX_STEPS + 1) {
    const rest = shown.splice(MAX_STEPS);
    shown.push({
      label: count(rest.length, "other column"),
      value: rest.reduce((sum, step) => sum + step.value, 0),
    });
  }
  let total = base;
  const level = (label) => ({ label, from: total, to: total, text: number(total), kind: "level" });
  const rise = ({ label, value }) => {
    const colour = value < 0 ? "var(--falls)" : "var(--rises)";
    return { label, from: total, to: (total += value), text: signed(value), colour };
  };
  return bars([level("Average row"), ...shown.map(rise), level("This row")], []);
}

/** A column's histogram or commonest levels, small enough for a table's cell. */
export function sketch({ histogram, top_levels: levels, min, max, n_distinct }) {
  const shorten = (edge) => (typeof edge === "string" ? edge.slice(0, 10) : number(edge, max - min));
  const cells = histogram
    ? histogram.counts.map((n, i) => [
        n,
        `${shorten(histogram.edges[i])} to ${shorten(histogram.edges[i + 1])}`,
      ])
    : (levels ?? []).map(({ count, value }) => [count, value]);
  if (!cells.length) return h("span.muted", "No values");
  const tallest = Math.max(...cells.map(([n]) => n));
  const bar = ([n, name]) =>
    h("i", {
      title: `${name}: ${count(n, "row")}`,
      style: { height: n ? `max(2px, ${(100 * n) / tallest}%)` : 0 },
    });
  const caption = histogram
    ? [h("span", shorten(min)), h("span", shorten(max))]
    : h(
        "span",
        (n_distinct > 3 ? `${count(n_distinct, "level")}: ` : "") +
          levels.map(({ value }) => value).join(", "),
      );
  return h(
    "div.sketch",
    { class: levels && "levels" },
    h("div.sketch-bars", cells.map(bar)),
    h("div.sketch-caption", caption),
  );
}
