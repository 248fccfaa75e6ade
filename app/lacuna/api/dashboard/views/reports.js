import { get } from "../api.js";
import { card, empty, h, heading, link, table } from "../dom.js";
import { FIGURES, figureCards, report, sums } from "../figures.js";
import { day } from "../format.js";
import { field, lookup, select } from "../forms.js";
import { later } from "../loading.js";

const PERIODS = ["7", "30", "90", "365"];
const CREDIT =
  "A click is an event that sends back its list's id. A conversion is a purchase that does, or that follows " +
  "such an event within a week. Both count on the day that the list was served, in UTC.";

const FIGURE_COLUMNS = Object.fromEntries(
  Object.entries(FIGURES).map(([figure, [name, format]]) => [`${name}#`, (row) => format(row[figure])]),
);

export default async function ({ scenario = "", days }) {
  if (!PERIODS.includes(days)) days = "30";
  const { scenarios } = await get("admin/scenarios");
  const names = [...new Set(["", ...Object.keys(scenarios), scenario])];
  const choices = lookup(
    "reports",
    field(
      "Scenario",
      select(
        "scenario",
        names.map((name) => [name, name || "All lists"]),
        scenario,
      ),
    ),
    field(
      "Period",
      select(
        "days",
        PERIODS.map((length) => [length, `Last ${length} days`]),
        days,
      ),
    ),
  );
  choices.addEventListener("change", () => choices.requestSubmit());
  return [
    heading("Reports", "What your lists led to. Previews in this dashboard are not counted."),
    choices,
    later(async () => content(await report(Number(days), scenario))),
  ];
}

function content(report) {
  if (!report.lists) return empty("No list was served in these days", CREDIT);
  const days = report.days.filter((sums) => sums.lists).reverse();
  const byDay = table({ Day: (row) => day(row.day), ...FIGURE_COLUMNS }, days);
  return [
    h("div.columns", figureCards(report)),
    card("By scenario and variant", byArm(report.rows), h("small", CREDIT)),
    h("details.card", h("summary", h("strong", "Day by day")), byDay),
  ];
}

function byArm(rows) {
  const groups = Map.groupBy(rows, (row) => JSON.stringify([row.scenario, row.experiment, row.variant]));
  const arms = [...groups.keys()].sort().map((key) => ({ ...groups.get(key)[0], ...sums(groups.get(key)) }));
  const columns = {
    Scenario: ({ scenario }) =>
      scenario ? link(h("bdi", scenario), "scenario", { name: scenario }) : h("span.muted", "None"),
    Variant: ({ experiment, variant }) =>
      variant && [
        h("bdi", variant),
        h("small", link(h("bdi", experiment), "experiment", { name: experiment })),
      ],
  };
  return table({ ...columns, ...FIGURE_COLUMNS }, arms);
}
