// What lists led to, for the overview and the reports.

import { tally } from "./api.js";
import { dayBars } from "./charts.js";
import { h } from "./dom.js";
import { decimal, number, precise, rate } from "./format.js";

const DAY = 86_400_000;

/** Each figure's name, its format, and what to say beside its total. */
export const FIGURES = {
  lists: ["Lists", number, () => "pages served"],
  clicks: ["Clicks", number, ({ clicks, lists }) => `${precise(clicks / lists)} for each list`],
  conversions: ["Conversions", number, ({ conversions, lists }) => `${rate(conversions / lists)} of lists`],
  value: ["Value", decimal, ({ value, lists }) => `${decimal(value / lists)} for each list`],
};

/** The report of the latest days, with `days`: every one of them, oldest first, with its sums. */
export async function report(length, scenario) {
  const dates = Array.from({ length }, (_, at) =>
    new Date(Date.now() - (length - 1 - at) * DAY).toISOString().slice(0, 10),
  );
  const totals = await tally("admin/reports", { scenario, since: dates[0], until: dates.at(-1) });
  const byDay = Map.groupBy(totals.rows, (row) => row.day);
  return { ...totals, days: dates.map((day) => ({ day, ...sums(byDay.get(day) ?? []) })) };
}

export function sums(rows) {
  const sum = (figure) => rows.reduce((total, row) => total + row[figure], 0);
  return Object.fromEntries(Object.keys(FIGURES).map((figure) => [figure, sum(figure)]));
}

export function figureCards(report) {
  return Object.entries(FIGURES).map(([figure, [name, format, remark]]) => {
    const days = report.days.map((sums) => [sums.day, sums[figure]]);
    const total = h(
      "div",
      h("h2", name),
      h("strong.total", format(report[figure])),
      h("small", remark(report)),
    );
    return h("section.card.figure", total, dayBars(name, days, format));
  });
}
