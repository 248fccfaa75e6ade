import { get, path, put } from "../api.js";
import { card, empty, fill, go, h, heading } from "../dom.js";
import { METRICS } from "../experiments.js";
import { button, field, form, input, keepTyped, select, submit } from "../forms.js";
import { optionFields, optionSummary } from "../options.js";
import { kept } from "../visit.js";

const NAMES = [..."abcdefgh"]; // as many as an experiment may have
const FIRST = ["filter", "boost", "source", "diversity"];

export default async function ({ scenario }) {
  const title = heading("New experiment", "Each user gets one variant, and always the same one.");
  const saved = (await get("admin/scenarios")).scenarios;
  const scenarios = Object.keys(saved).map((name) => [name, name]);
  if (!scenarios.length) {
    return [
      title,
      empty("No scenarios yet", "An experiment tests a change to one.", "New scenario", "scenario"),
    ];
  }

  const variants = h("div.columns.uneven");
  const more = button("Add a variant", () => resize(variants.children.length + 1));
  const fewer = button("Remove the last", () => resize(variants.children.length - 1));

  function resize(count) {
    while (variants.children.length > count) variants.lastChild.remove();
    while (variants.children.length < count) variants.append(variant(variants.children.length));
    for (const share of variants.querySelectorAll("[name=share]"))
      share.value = Math.round(1e4 / count) / 100;
    [more.hidden, fewer.hidden] = [count === NAMES.length, count === 2];
  }

  resize(kept("variants", () => variants.children.length) ?? 2);
  const detect = input("detect", 20, { type: "number", required: true, min: 0.1, max: 1000, step: "any" });
  const picker = select("scenario", scenarios, scenario);
  const rules = h("div");
  const showRules = () => fill(rules, optionSummary(saved[picker.value], "The scenario has no rules."));
  picker.addEventListener("input", showRules);
  showRules();
  const design = h(
    "div.fields",
    field("Name", input("name", "", { required: true, maxlength: 256 })),
    field("Scenario", picker),
    field("Decided by", select("metric", Object.entries(METRICS)), "For each user. Choose before you look."),
    field("Lift to plan for, in %", detect, "A smaller lift takes more users to find."),
  );
  const fields = [
    h("div.card", design, rules),
    variants,
    h("div.actions", submit("Start the experiment"), more, fewer),
  ];
  const element = form(fields, async (typed) => {
    await start(
      typed,
      [...variants.children].map((child) => child.read()),
    );
    forgetTyped();
    go("experiment", { name: typed.name });
  });
  const forgetTyped = keepTyped("experiment", element);
  return [title, element];
}

function variant(at) {
  // A name of digits alone would jump to the front of a JavaScript object, and become the control.
  const name = input("variant", NAMES[at], {
    required: true,
    pattern: ".*\\D.*",
    title: "A name with a letter",
  });
  const share = input("share", "", { type: "number", required: true, min: 0.1, max: 99.9, step: "any" });
  const options = optionFields({}, FIRST);
  const hint = at ? "What you set replaces the scenario's." : "With nothing set, the scenario as it is.";
  const element = card(
    [h("h2", at ? `Variant ${at + 1}` : "Control"), h("small", hint)],
    h("div.fields", field("Variant's name", name), field("Share of users, in %", share)),
    options,
  );
  element.read = () => [name.value.trim(), { ...options.read(), share: share.value / 100 }];
  return element;
}

async function start({ name, scenario, metric, detect }, entries) {
  const variants = Object.fromEntries(entries);
  const total = entries.reduce((sum, [, { share }]) => sum + share, 0);
  if (Object.keys(variants).length < entries.length) throw new Error("Give each variant a name of its own.");
  if (Math.abs(total - 1) > 0.01) throw new Error("The shares must add up to 100%.");
  if (Object.hasOwn((await get("admin/experiments")).experiments, name)) {
    throw new Error("An experiment already has this name.");
  }
  await put(path`admin/experiments/${name}`, { scenario, metric, detect: detect / 100, variants });
}
