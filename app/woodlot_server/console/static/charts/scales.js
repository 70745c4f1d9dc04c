// Where a value lies along an axis, and which values get a label.

import { number } from "../lib/format.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });

export function extent(values) {
  const finite = values.filter(Number.isFinite);
  return [
    finite.reduce((a, b) => Math.min(a, b), Infinity),
    finite.reduce((a, b) => Math.max(a, b), -Infinity),
  ];
}

/** `kind` is "linear", "whole", "log" or "time". A padded scale leaves room beyond the values. */
export function scale({ kind = "linear", values, from, to, nTicks, padding = 0 }) {
  const bend = kind === "log" ? Math.log10 : (value) => value;
  let [low, high] = extent(values.map(bend));
  const room = low < high ? (high - low) * padding : Math.abs(low) / 10 || 1;
  [low, high] = [low === 0 && padding ? 0 : low - room, high + room];
  const place = (value) => from + ((bend(value) - low) / (high - low)) * (to - from);

  const ticks = kind === "log" ? logTicks(low, high, nTicks) : evenTicks(low, high, nTicks, kind === "whole");
  const describe = (value) =>
    kind === "time"
      ? new Date(value)
          .toISOString()
          .slice(0, high - low > 5 * 86_400_000 ? 10 : 16)
          .replace("T", " ")
      : number(value, kind === "log" ? 0 : high - low);
  const isShortened = kind !== "time" && high - low > 50_000 && Math.abs(high) < 1e15;
  const label = (value) => (isShortened ? compact.format(value).replace("-", "−") : describe(value));
  return { place, ticks, label, describe };
}

function evenTicks(low, high, nTicks, isWhole) {
  const rough = Math.max((high - low) / nTicks, isWhole ? 1 : 0);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((size) => size * unit >= rough) ?? 10);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, i) => (first + i) * step);
}

function logTicks(low, high, nTicks) {
  const powers = Array.from({ length: Math.ceil(high) + 1 }, (_, power) => 10 ** power);
  const within = (value) => Math.log10(value) >= low && Math.log10(value) <= high;
  const fine = powers.flatMap((power) => [power, 2 * power, 5 * power]).filter(within);
  return fine.length <= nTicks + 2 ? fine : powers.filter(within);
}
