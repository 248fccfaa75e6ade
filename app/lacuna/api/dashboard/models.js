// The two models, and their validation figures beside their baselines'.

import { badge, empty, h } from "./dom.js";
import { change, label, precise } from "./format.js";

export const MODELS = {
  recommender: { purpose: "Recommendations and titles", baseline: "Popularity" },
  imputer: { purpose: "Ratings that users have not given", baseline: "Biases" },
};

const ERRORS = ["rmse", "mae"];
const HINTS = {
  rmse: "The typical error in a rating, with large misses counting more. Lower is better.",
  mae: "The average error in a rating. Lower is better.",
  recall: "The share of what users went on to like that their list held. Higher is better.",
  ndcg: "How near the top of the list those items were. Higher is better.",
  map: "How densely the list's top held what users went on to like. Higher is better.",
  coverage: "The share of the catalogue that is in somebody's list.",
};

export function untrained(model) {
  const advice = `${MODELS[model].purpose} come from the ${model}. Import your data, then train it.`;
  return empty(`No ${model} yet`, advice, `Train the ${model}`, "training", { model });
}

/** The metric that stands for a version, if it has any. */
export const headline = ({ summary }) =>
  Object.keys(summary.metrics).find((name) => name in summary.baseline);

/** How far a metric lies from its baseline. For an error, lower is better. */
export function lift({ summary }, name, wording) {
  const [value, baseline] = [summary.metrics[name], summary.baseline[name]];
  if (value === undefined || !baseline) return null;
  const better = ERRORS.includes(name) ? value < baseline : value > baseline;
  return badge(
    [change(value / baseline - 1), wording],
    value === baseline ? "neutral" : better ? "good" : "bad",
  );
}

/** Bars for one metric. Each version was validated on the data of its day, so each has its own baseline. */
export function metricBars(name, versions) {
  const figures = versions.flatMap(({ summary }) => [summary.metrics[name], summary.baseline[name]]);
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
      bar("div.bar.muted", MODELS[version.model].baseline, version.summary.baseline[name]),
    ),
  );
  const caption = h("figcaption", h("span", label(name)), h("small", HINTS[name.split("@")[0]]));
  return h("figure.bars", caption, pairs);
}

export const unmeasured = () => h("p.muted", "There was too little data to hold any out for validation.");
