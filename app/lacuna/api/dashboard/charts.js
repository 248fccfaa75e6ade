// Training curves, figures by day, and intervals. Each quantity has its own scale, so each has its own chart.

import { h, svg } from "./dom.js";
import { compact, label, precise, shortDay } from "./format.js";

const CURVES = {
  gain: "How good the best settings so far are. It should rise.",
  words: "How wrong the model is about the items' words.",
  coupling: "How far the items' texts are from explaining their feedback.",
  validation_rmse: "The typical error on ratings that were held out.",
};

export function curves(series) {
  const charts = Object.entries(series).map(([name, values]) => curve(label(name), values, CURVES[name]));
  const note =
    "Each runs from the training's start to its end. Errors should fall and level off, and a jump is the start of another fit.";
  return charts.length > 0 && [h("div.columns.curves", charts), h("small", note)];
}

function curve(name, values, meaning = "How wrong the model is on its data.") {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const line = values.length > 1 ? values : [low, low];
  const points = line.map((value, step) => [
    step / (line.length - 1),
    high > low ? (high - value) / (high - low) : 0.5,
  ]);
  const description = `${name}, from ${precise(values[0])} to ${precise(values.at(-1))}`;
  return h(
    "figure",
    h("figcaption.card-head", h("span", name), h("strong", precise(values.at(-1)))),
    h("small", meaning),
    h("div.axis.number.muted", { "aria-hidden": "true" }, h("span", precise(high)), h("span", precise(low))),
    svg(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": description },
      svg("polygon", { points: [[0, 1], ...points, [1, 1]].join(" ") }),
      svg("polyline", { points: points.join(" ") }),
    ),
  );
}

/** A bar for each of `days`, which are [date, value] pairs. */
export function dayBars(name, days, format) {
  const most = Math.max(...days.map(([, value]) => value));
  const [first, last] = [days[0], days.at(-1)].map(([date]) => shortDay(date));
  const bars = days.map(([date, value]) =>
    h("i", {
      "--share": Math.max(value, 0) / (most || 1),
      "data-tip": `${shortDay(date)}: ${format(value)}`,
    }),
  );
  const description = `${name} by day, from ${first} to ${last}, at most ${format(most)}`;
  return h(
    "div.days",
    { role: "img", "aria-label": description },
    h("div.axis.number.muted", h("span", most > 0 && compact(most)), h("span", "0")),
    h("div.plot", { "--bars": days.length }, bars),
    h("div.dates.muted", h("span", first), h("span", last)),
  );
}

/** An estimate and its interval on a scale from `least` to `most`, with a line at zero if that is inside. */
export function interval({ low, estimate, high }, [least, most], caption) {
  const at = (value) => Math.min(Math.max((value - least) / (most - least || 1), 0), 1);
  const places = { "--low": at(low), "--at": at(estimate), "--high": at(high) };
  return h("span.interval", h("i", places, least < 0 && h("span", { "--zero": at(0) })), h("small", caption));
}
