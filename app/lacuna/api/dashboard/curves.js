// Loss curves. Each has its own scale, so each has its own small chart.

import { h, svg } from "./dom.js";
import { label, precise } from "./format.js";

export function curves(losses) {
  const charts = Object.entries(losses).map(([name, values]) => chart(label(name), values));
  const note = h("small", "Losses, epoch by epoch. A jump is the start of another fit.");
  return charts.length > 0 && [h("div.columns.curves", charts), note];
}

function chart(name, values) {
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
    h("div.axis.number.muted", { "aria-hidden": "true" }, h("span", precise(high)), h("span", precise(low))),
    svg(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": description },
      svg("polygon", { points: [[0, 1], ...points, [1, 1]].join(" ") }),
      svg("polyline", { points: points.join(" ") }),
    ),
  );
}
