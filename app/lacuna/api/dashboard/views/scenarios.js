import { get } from "../api.js";
import { badge, empty, h, heading, link, linkButton } from "../dom.js";
import { paged, slices } from "../loading.js";
import { optionSummary } from "../options.js";

export default async function () {
  const [{ scenarios }, { experiments }] = await Promise.all([
    get("admin/scenarios"),
    get("admin/experiments"),
  ]);
  const tested = new Set(Object.values(experiments).flatMap((run) => (run.ended_at ? [] : run.scenario)));
  const entries = Object.entries(scenarios).map(([name, options]) =>
    h(
      "li",
      h("div.brief", link(h("bdi", name), "scenario", { name }), optionSummary(options, "No rules.")),
      tested.has(name) && badge("In an experiment", "busy"),
      link("Report", "reports", { scenario: name }),
    ),
  );
  const list = await paged("scenarios", "ul.list.wrapping", slices(entries));
  const advice = "Make one for each place that shows a list, such as home, product page and basket.";
  return [
    heading(
      "Scenarios",
      "A list's rules under a name, which you can change without changing your site.",
      linkButton("New scenario", "scenario"),
    ),
    list ? h("div.card.bare", list) : empty("No scenarios yet", advice),
  ];
}
