import { ask, download, find, get, path, readiness } from "../api.js";
import { interval } from "../charts.js";
import { badge, card, h, heading, table } from "../dom.js";
import { count, decimal, label, number } from "../format.js";
import { action, button, checkbox, field, form, input, keepTyped, submit } from "../forms.js";
import { jobList } from "../jobs.js";
import { itemLink } from "../lists.js";
import { untrained } from "../models.js";
import { derivedName, notes, refused, uploadForm, uploading } from "../uploads.js";
import { kept } from "../visit.js";

/** Where a rating comes from: its badge's wording and tone. */
const SOURCES = {
  stored: ["Their own rating", "neutral"],
  model: ["Estimated", "good"],
  fallback: ["An average", "warning"],
};
const UNKNOWN = {
  user: "The model knows no ratings by this user.",
  item: "The model knows no ratings of this item.",
  both: "The model knows neither this user nor this item.",
};
const LEFT_BLANK = { text: "Free text or ids", empty: "No value at all" };

export default async function () {
  const [ready, jobs] = await Promise.all([
    readiness(),
    jobList("Recent tables", ["table"], { result: filled, error: refused }),
  ]);
  const mark = checkbox("mark", "Add a column that names the filled cells");
  const upload = uploadForm({
    after: mark,
    without: ["columns", "kind", "attributes"],
    button: "Fill",
    send: async (file, parameters) => jobs.add(await uploading(mark, "impute/table", parameters, file)),
  });
  return [
    heading("Imputation", "Estimate ratings that were never given, or fill the blanks in any table."),
    card("Ratings", ready.imputer ? await pairsForm(ready.imputer) : untrained("imputer")),
    card(
      "A table with blanks",
      h("p.muted", "It comes back in its own format. This needs no training."),
      upload,
    ),
    jobs,
  ];
}

/** It starts with a real user and real items, so that there is something to try. */
async function pairsForm(version) {
  const [{ summary }, { users }, { items }] = await Promise.all([
    get(`admin/models/${version}`),
    get("users", { limit: 1 }),
    get("items", { limit: 2 }),
  ]);
  const length = kept("rows", () => pairs.children.length) ?? 2;
  const pairs = h(
    "div.pairs",
    Array.from({ length }, (_, at) => pair(users[0]?.user_id, items[at]?.item_id)),
  );
  keepTyped("pairs", pairs);

  function add() {
    pairs.append(pair(pairs.lastChild.querySelector("input").value));
    pairs.lastChild.querySelector("[name=item_id]").focus();
  }

  const typed = (name) => [...pairs.querySelectorAll(`[name=${name}]`)].map(({ value }) => value.trim());
  const buttons = h("div.actions", submit("Estimate"), button("Add a pair", add));
  return form([pairs, buttons], () => estimates(typed("user_id"), typed("item_id"), summary.scale));
}

function pair(user, item) {
  return h("div.row", field("User id", input("user_id", user)), field("Item id", input("item_id", item)));
}

async function estimates(users, items, scale) {
  const pairs = items.flatMap((item_id, at) => (item_id ? { item_id, user_id: users[at] || undefined } : []));
  if (!pairs.length) throw new Error("Give at least one item id.");
  const [{ ratings }, ...known] = await Promise.all([
    ask("impute", { pairs }),
    ...pairs.map(({ item_id }) => find(path`items/${item_id}`)),
  ]);
  return h(
    "ul.list.wrapping",
    ratings.map((row, at) => estimate(row, known[at], scale)),
  );
}

function estimate({ user_id, item_id, rating, low, high, source, unknown }, item, scale) {
  const doubt = item ? UNKNOWN[unknown] : "No item has this id.";
  return h(
    "li",
    h(
      "div",
      item ? itemLink(item) : h("bdi", item_id),
      h("small", "For ", h("bdi", user_id ?? "anyone")),
      doubt && h("small.warning", doubt),
    ),
    h("strong.number", decimal(rating)),
    interval({ low, estimate: rating, high }, scale, `80% likely: ${decimal(low)} to ${decimal(high)}`),
    h("span.status", badge(...SOURCES[source])),
  );
}

function filled(job) {
  const report = job.result;
  const gappy = report.columns.filter((column) => column.blanks);
  const blanks = gappy.reduce((sum, column) => sum + column.blanks, 0);
  const columns = {
    Column: (column) => h("bdi", column.name),
    "Read as": (column) => LEFT_BLANK[column.kind] ?? label(column.kind),
    "Blanks#": (column) => number(column.blanks),
    "Filled#": (column) => number(column.filled),
    "Left blank since": (column) => column.left,
  };
  const save = () => download(`impute/table/${job.id}`, derivedName("filled", job, report.suffix ?? ".csv"));
  return [
    h("p", `Filled ${number(report.filled)} of ${count(blanks, "blank")}.`),
    notes(report.notes),
    blanks > 0 && table(columns, gappy),
    h("div.actions", action("button.button.primary", "Download the filled table", save)),
  ];
}
