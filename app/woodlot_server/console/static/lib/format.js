// Numbers, times and the API's names, in words for people.

import { stringify, Written } from "./json.js";

const WORDS = {
  boosting: "Boosting",
  random_forest: "Random forest",
  bagging: "Bagging",
  tree: "Decision tree",
  training: "Training",
  evaluation: "Evaluation",
  batch_prediction: "Scoring",
  oob: "out-of-bag rows",
  holdout: "a holdout",
  cv: "cross-validation",
  time: "later periods",
  early_stopping: "the rows that stopped it",
  loss: "Chosen loss",
  squared_error: "Squared error",
  brier: "Brier score",
  log_loss: "Log loss",
  accuracy: "Accuracy",
  auc: "AUC",
  rmse: "RMSE",
  mae: "MAE",
  r2: "R²",
};
export const word = (name) => WORDS[name] ?? name.replaceAll("_", " ");

export const SCORES = { classification: ["accuracy", "auc", "log_loss"], regression: ["rmse", "mae", "r2"] };
export const isHigherBetter = (name) => ["accuracy", "auc", "r2"].includes(name);
export const score = (name, value) => (name === "accuracy" ? percent(value) : number(value));

const formats = new Map();

function format(value, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.NumberFormat("en", options));
  return formats.get(key).format(value).replaceAll("-", "−").replace("E", "e");
}

/** Four digits, every whole digit, and as many as tell apart values that lie within `spread`. */
export function number(value, spread = 0) {
  if (value === null || value === undefined) return "–";
  const size = Math.floor(Math.log10(Math.abs(value) || 1));
  const isPlain = size > -5 && size < 12;
  const needed = spread ? size - Math.floor(Math.log10(spread)) + 3 : 0;
  const maximumSignificantDigits = Math.min(15, Math.max(4, isPlain ? size + 1 : 0, needed));
  const notation = isPlain ? "standard" : "scientific";
  return format(value || 0, { maximumSignificantDigits, notation, useGrouping: "min2" });
}

/** A parameter or a cell. A share of 1.0 keeps its point, and 0.0483912… is cut short. */
export function setting(value) {
  if (value instanceof Written) return /\.\d{7}/.test(value) ? number(Number(value)) : value.text;
  return value === null ? "none" : typeof value === "string" ? value : stringify(value);
}

export const signed = (value) => (value > 0 ? "+" : "") + number(value);
export const percent = (share) => format(share, { style: "percent", maximumFractionDigits: 1 });
export const count = (n, one, many = `${one}s`) => `${format(n, {})} ${n === 1 ? one : many}`;
export const when = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

export function duration(start, end) {
  const seconds = Math.max(0, (end ? new Date(end) : new Date()) - new Date(start)) / 1000;
  return seconds < 60
    ? `${seconds.toFixed(1)} s`
    : `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}
