// Lines, areas and dots on two axes, drawn at the width that they are given.

import { fill, h, svg } from "../lib/dom.js";
import { scale } from "./scales.js";

const N_COLOURS = 8;
const TOP = 12;
const BOTTOM = 26;
const RIGHT = 16;
const CHARACTER = 6.8;

/** The colour of the i-th class or series, the same in every chart. */
export const colour = (i) => `var(--series-${i % N_COLOURS})`;

/**
 * `x` and `y` are `{ label, kind, include }`. A series is `{ kind, points, label, colour }`, of kind "line",
 * "dots", "guide" or "band"; a band's points are `[x, low, high]`. A mark is `{ x, label }`.
 */
export function plot({ x, y, series, marks = [], height = 250 }) {
  const picture = svg("svg", { height, role: "img", "aria-label": `${y.label} by ${x.label}` });
  const tip = h("div.tip", { hidden: true });
  const frame = h("div.plot-frame", picture, tip);
  const points = series.flatMap((one) => one.points);
  const xs = [...points.map(([x]) => x), ...marks.map((mark) => mark.x), ...(x.include ?? [])];
  const ys = [...points.flatMap(([, ...ys]) => ys), ...(y.include ?? [])];

  function draw(width) {
    const up = scale({ kind: y.kind, values: ys, from: height - BOTTOM, to: TOP, nTicks: 6, padding: 0.04 });
    const left = 12 + CHARACTER * Math.max(...up.ticks.map((tick) => up.label(tick).length));
    const nTicks = Math.max(3, width / (x.kind === "time" ? 150 : 75));
    const across = scale({
      kind: x.kind,
      values: xs,
      from: left,
      to: width - RIGHT,
      nTicks,
      padding: x.padding,
    });
    const at = ([x, y]) => [across.place(x), up.place(y)];
    fill(
      picture,
      axes(across, up, left, width, height),
      series.map((one) => shape(one, at)),
      marks.map((mark) => marker(mark, across, width, height)),
    );

    const targets = series
      .filter(({ kind = "line" }) => kind === "line" || kind === "dots")
      .flatMap(({ points, label }) => points.map((point) => ({ point, label, place: at(point) })));
    frame.onpointermove = frame.onpointerdown = ({ clientX, clientY }) => {
      const box = frame.getBoundingClientRect();
      const distance = ({ place }) => Math.hypot(place[0] + box.x - clientX, place[1] + box.y - clientY);
      const { point, label, place } = targets.reduce((a, b) => (distance(b) < distance(a) ? b : a));
      const values = h(
        "div",
        h("div", `${x.label}: ${across.describe(point[0])}`),
        h("div", `${y.label}: ${up.describe(point[1])}`),
      );
      fill(tip, h("div", label && h("strong", label), values)).hidden = false;
      tip.classList.toggle("leftward", place[0] > width / 2);
      Object.assign(tip.style, { left: `${place[0]}px`, top: `${place[1]}px` });
    };
  }

  frame.onpointerleave = () => (tip.hidden = true);
  new ResizeObserver(([{ contentRect }]) => contentRect.width && draw(contentRect.width)).observe(frame);
  return h(
    "figure.plot",
    h("div.axis-title", y.label),
    frame,
    h("div.axis-title.below", x.label),
    legend(series),
  );
}

export function legend(series) {
  const key = (one) =>
    h("li", h("i", { class: one.kind, style: { "--colour": one.colour ?? "" } }), one.label);
  const labelled = series.filter(({ label }) => label);
  return labelled.length > 0 && h("ul.legend", labelled.map(key));
}

function axes(across, up, left, width, height) {
  const level = (tick) => [
    svg("path.grid", { d: `M${left} ${up.place(tick)}H${width - RIGHT}` }),
    svg("text", { x: left - 8, y: up.place(tick) + 4, "text-anchor": "end" }, up.label(tick)),
  ];
  const post = (tick) => [
    svg("path.axis", { d: `M${across.place(tick)} ${height - BOTTOM}v4` }),
    svg("text", { x: across.place(tick), y: height - 7, "text-anchor": "middle" }, across.label(tick)),
  ];
  return [
    up.ticks.map(level),
    svg("path.axis", { d: `M${left} ${height - BOTTOM}H${width - RIGHT}` }),
    across.ticks.map(post),
  ];
}

function shape({ kind = "line", points, colour }, at) {
  const style = { "--colour": colour ?? "" };
  if (kind === "dots" || points.length === 1) {
    const r = points.length > 100 ? 2.5 : 4;
    return svg(
      "g.dots",
      { style },
      points.map(at).map(([cx, cy]) => svg("circle", { cx, cy, r })),
    );
  }
  const back = kind === "band" ? points.map(([x, , high]) => [x, high]).reverse() : [];
  return svg("polyline", { class: kind, style, points: [...points, ...back].map(at).join(" ") });
}

function marker({ x, label }, across, width, height) {
  const place = across.place(x);
  const isLate = place > width * 0.65;
  return [
    svg("path.guide", { d: `M${place} ${TOP - 8}V${height - BOTTOM}` }),
    svg(
      "text.mark",
      { x: place + (isLate ? -6 : 6), y: TOP, "text-anchor": isLate ? "end" : "start" },
      label,
    ),
  ];
}
