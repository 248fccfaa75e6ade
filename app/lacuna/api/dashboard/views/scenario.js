import { get, path, put, remove } from "../api.js";
import { address, badge, card, caution, chips, empty, fill, go, h, heading, link, quoted } from "../dom.js";
import { action, confirmed, field, form, input, keepTyped, submit } from "../forms.js";
import { optionFields } from "../options.js";
import { preview } from "../preview.js";

const FIRST = ["filter", "boost", "source", "m", "pin", "max_per", "diversity", "explore"];
const ATTRIBUTES_SHOWN = 24;

export default async function ({ name }) {
  const [{ scenarios }, { experiments }, { items }, { users }] = await Promise.all([
    get("admin/scenarios"),
    get("admin/experiments"),
    get("items", { limit: 20 }),
    get("users", { limit: 1 }),
  ]);
  if (name && !Object.hasOwn(scenarios, name)) {
    const missing = empty(
      "There is no such scenario",
      "It may have been deleted.",
      "All scenarios",
      "scenarios",
    );
    return [heading(name), missing];
  }
  const [test] = Object.entries(experiments).find(([, run]) => run.scenario === name && !run.ended_at) ?? [];
  const options = optionFields(name ? scenarios[name] : {}, FIRST);
  const editor = editing(name, options, items);
  const { filter, boost } = name ? scenarios[name] : {};
  const place = /\bitem\./.test(`${filter} ${boost}`) ? "together" : "user"; // rules that name an item need one
  const previewing = preview(options.read, { place, user: users[0]?.user_id, item: items[0]?.item_id });
  editor.addEventListener("input", previewing.soon);

  const use = name
    ? ["Your site asks for it with ", h("code", `scenario=${encodeURIComponent(name)}`), "."]
    : "Try rules on real users and items. Nothing changes until you save.";
  return [
    heading(name || "New scenario", use, name && shortcuts(name, test)),
    test &&
      caution(
        "A change here also changes every variant of ",
        link(quoted(test), "experiment", { name: test }),
        ".",
      ),
    h("div.columns.uneven", editor, previewing),
  ];
}

function shortcuts(scenario, test) {
  return [
    h("a.button", { href: address("reports", { scenario }) }, "Report"),
    !test && h("a.button", { href: address("new-experiment", { scenario }) }, "Test a change"),
  ];
}

function editing(name, options, items) {
  const state = h("span", { role: "status" });
  const attributes = [...new Set(items.flatMap((item) => Object.keys(item.attributes)))].slice(
    0,
    ATTRIBUTES_SHOWN,
  );
  const names = [...attributes, "title", "tags", "age_days"].map((attribute) => h("code", attribute));
  const fields = [
    !name && field("Name", input("name", "", { required: true, maxlength: 256, placeholder: "home" })),
    options,
    h("div.brief", h("small", "A filter or a boost can use"), chips("Attributes", names)),
    h("div.actions", submit("Save"), name && action("button.button", "Delete", () => discard(name))),
  ];
  const element = form(fields, async (typed) => {
    if (!name && Object.hasOwn((await get("admin/scenarios")).scenarios, typed.name)) {
      throw new Error("A scenario already has this name.");
    }
    await put(path`admin/scenarios/${name || typed.name}`, options.read());
    forgetTyped();
    fill(state, badge("Saved", "good"));
    if (!name) go("scenario", { name: typed.name });
  });
  element.addEventListener("input", () => fill(state, badge("Not saved", "warning")));
  const forgetTyped = keepTyped("rules", element);
  return card([h("h2", "Rules"), state], element);
}

async function discard(name) {
  const consequence = "Every page that still asks for it will get an error in place of a list.";
  if (!(await confirmed(`Delete ${name}?`, consequence, "Delete the scenario"))) return;
  await remove(path`admin/scenarios/${name}`);
  go("scenarios");
}
