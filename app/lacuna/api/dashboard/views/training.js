import { get, post } from "../api.js";
import { empty, h, heading, link } from "../dom.js";
import { label } from "../format.js";
import { choice, form, submit } from "../forms.js";
import { jobList } from "../jobs.js";
import { MODELS } from "../models.js";

const PRESETS = {
  default: ["Default", "Sizes and tunes itself to your data."],
  paper: ["Paper", "The published method alone, with its settings."],
};

export default async function ({ model }) {
  const [{ users }, jobs] = await Promise.all([
    get("users", { limit: 1 }),
    jobList("Recent trainings", Object.keys(MODELS), { result: published }),
  ]);
  const models = Object.entries(MODELS).map(([name, { purpose }]) => [name, [label(name), `${purpose}.`]]);
  const fields = [
    choice("Model", "model", Object.fromEntries(models), model ?? "recommender"),
    choice("Preset", "preset", PRESETS, "default"),
    h("div.actions", submit("Start training")),
  ];
  return [
    heading("Training", "The active version keeps serving until a new one is ready."),
    users.length
      ? h(
          "div.card",
          form(fields, async (request) => jobs.add(await post("admin/retrain", request))),
        )
      : empty(
          "Nothing to learn from yet",
          "A training needs feedback: who liked what.",
          "Import feedback",
          "import",
        ),
    jobs,
  ];
}

function published({ kind, result }) {
  const compare = link("Compare versions", "versions", { model: kind, version: result.version });
  if (result.active) return h("p", `Published and activated version ${result.version}. `, compare);
  return h(
    "p.notice",
    `Version ${result.version} was stored but not activated. ${result.held_back} `,
    compare,
  );
}
