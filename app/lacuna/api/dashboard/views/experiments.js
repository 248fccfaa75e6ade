import { get } from "../api.js";
import { empty, h, heading, link, linkButton } from "../dom.js";
import { experimentBadges } from "../experiments.js";
import { day } from "../format.js";

export default async function () {
  const { experiments } = await get("admin/experiments");
  const runs = Object.entries(experiments).sort(
    ([, a], [, b]) => new Date(b.started_at) - new Date(a.started_at),
  );
  const advice = "Give half of your users a change to a scenario, and see whether they click and buy more.";
  return [
    heading(
      "Experiments",
      "Compare variants of a scenario on your own traffic.",
      linkButton("New experiment", "new-experiment"),
    ),
    runs.length
      ? h("div.card.bare", h("ul.list.wrapping", runs.map(entry)))
      : empty("No experiments yet", advice),
  ];
}

function entry([name, run]) {
  const details = [
    `${Object.keys(run.variants).join(" against ")}, on ${run.scenario}`,
    `started ${day(run.started_at)}`,
    run.adopted && `${run.adopted} was adopted`,
  ];
  return h(
    "li",
    h("div", link(h("bdi", name), "experiment", { name }), h("small", details.filter(Boolean).join(" · "))),
    experimentBadges(name, run),
  );
}
