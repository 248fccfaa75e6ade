// The two models, and their validation figures beside their baselines'.

import { badge, empty, h, table } from "./dom.js";
import { change, label, precise } from "./format.js";

export const MODELS = {
  recommender: { purpose: "Recommendations and titles", baseline: "Popularity" },
  imputer: { purpose: "Ratings that users have not given", baseline: "Biases" },
};

const ERRORS = ["rmse", "mae"];
const POPULAR = ["popular", "recently popular"];
const HINTS = {
  rmse: "The typical error in a rating, with large misses counting more. Lower is better.",
  mae: "The average error in a rating. Lower is better.",
  recall: "The share of what users went on to like that their list held. Higher is better.",
  ndcg: "How near the top of their list was what users went on to like. Higher is better.",
  map: "How densely the top of their list held what users went on to like. Higher is better.",
  coverage: "The share of the catalogue that is in somebody's list.",
  "repeat recall": "The share of what users bought again that their list held. Higher is better.",
  "repeat ndcg": "How near the top of their list was what users bought again. Higher is better.",
};

export function untrained(model) {
  const advice = `${MODELS[model].purpose} come from the ${model}. Import your data, then train it.`;
  return empty(`No ${model} yet`, advice, `Train the ${model}`, "training", { model });
}

/** The metric that stands for a version, if it has any. */
export const headline = ({ summary }) =>
  Object.keys(summary.metrics).find((name) => name in summary.baseline);

/** A recommender is held to the better of popularity of late and of all time, lest a weak one flatter it. */
function baselineOf({ summary }, name) {
  const popular = POPULAR.flatMap((method) => summary.figures[method]?.[name]?.mean ?? []);
  return popular.length ? Math.max(...popular) : summary.baseline[name];
}

/** How far a metric lies from its baseline. For an error, lower is better. */
export function lift(version, name, wording) {
  const [value, baseline] = [version.summary.metrics[name], baselineOf(version, name)];
  if (value === undefined || !baseline) return null;
  const better = ERRORS.includes(name) ? value < baseline : value > baseline;
  const ratio = value / baseline;
  return badge(
    [ratio < 3 ? change(ratio - 1) : `${precise(ratio)}×`, wording],
    value === baseline ? "neutral" : better ? "good" : "bad",
  );
}

/** Every method that a version was compared with, or nothing if there is only its baseline. */
export function methodsTable({ id, summary }) {
  const methods = Object.entries(summary.figures);
  if (!methods.length) return null;
  const cell = (figure) =>
    figure && [
      precise(figure.mean),
      figure.low !== null && h("small", `${precise(figure.low)} to ${precise(figure.high)}`),
    ];
  const metrics = Object.keys(summary.metrics).map((name) => [
    `${label(name)}#`,
    ([, own]) => cell(own[name]),
  ]);
  const Method = ([method]) => (method === "model" ? `Version ${id}` : label(method));
  return h(
    "details",
    h("summary.muted", `Version ${id} beside simpler methods, with 95% intervals`),
    table({ Method, ...Object.fromEntries(metrics) }, methods),
  );
}

/** Bars for one metric. Each version was validated on the data of its day, so each has its own baseline. */
export function metricBars(name, versions) {
  const figures = versions.flatMap((version) => [version.summary.metrics[name], baselineOf(version, name)]);
  const most = Math.max(...figures.map((figure) => figure ?? 1)) || 1; // one with no baseline is a share
  const bar = (selector, title, value, more) =>
    value !== undefined &&
    h(
      selector,
      h("span", title),
      h("i", { "--share": value / most }),
      h("span.number", precise(value)),
      h("span.number", more),
    );
  const pairs = versions.map((version) =>
    h(
      "div",
      bar("div.bar", `Version ${version.id}`, version.summary.metrics[name], lift(version, name)),
      bar("div.bar.muted", MODELS[version.model].baseline, baselineOf(version, name)),
    ),
  );
  const caption = h("figcaption", h("span", label(name)), h("small", HINTS[name.split("@")[0]]));
  return h("figure.bars", caption, pairs);
}

export const unmeasured = () => h("p.muted", "There was too little data to hold any out for validation.");
