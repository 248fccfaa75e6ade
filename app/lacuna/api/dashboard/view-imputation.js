import { download, find, get, path, post } from "./api.js";
import { badge, card, h, heading, table } from "./dom.js";
import { count, decimal, number, label } from "./format.js";
import { action, field, form, input, submit } from "./forms.js";
import { itemLink } from "./items.js";
import { jobList } from "./jobs.js";
import { untrained } from "./models.js";
import { notes, refused, uploadForm } from "./uploads.js";

const SOURCE_TONES = { stored: "neutral", model: "good", fallback: "warning" };
const LEFT_BLANK = { text: "Free text or ids", empty: "No value at all" };

export default async function () {
  const [ready, jobs] = await Promise.all([
    get("readyz"),
    jobList("Recent tables", ["table"], { result: filled, error: refused }),
  ]);
  const upload = uploadForm({
    address: "impute/table",
    without: ["columns", "kind", "attributes"],
    button: "Fill",
    started: jobs.add,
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
  const pairs = h(
    "div.pairs",
    items.map((item) => pair(users[0]?.user_id, item.item_id)),
  );

  function add() {
    pairs.append(pair(pairs.lastChild?.querySelector("input").value));
    pairs.lastChild.querySelector("[name=item_id]").focus();
  }

  const buttons = h(
    "div.actions",
    submit("Estimate"),
    h("button.button", { type: "button", onclick: add }, "Add a pair"),
  );
  return form([pairs, buttons], (_, data) =>
    estimates(data.getAll("user_id"), data.getAll("item_id"), summary.scale),
  );
}

function pair(user, item) {
  return h("div.row", field("User id", input("user_id", user)), field("Item id", input("item_id", item)));
}

async function estimates(users, items, scale) {
  const pairs = items.flatMap((item_id, at) => (item_id ? { item_id, user_id: users[at] || undefined } : []));
  if (!pairs.length) throw new Error("Give at least one item id.");
  const [{ ratings }, ...known] = await Promise.all([
    post("impute", { pairs }),
    ...pairs.map(({ item_id }) => find(path`items/${item_id}`)),
  ]);
  return h(
    "ul.list.wrapping",
    ratings.map((row, at) => estimate(row, known[at], scale)),
  );
}

function estimate({ user_id, item_id, rating, low, high, source }, item, [least, most]) {
  const share = (value) => (value - least) / (most - least || 1);
  return h(
    "li",
    h("div", item ? itemLink(item) : h("bdi", item_id), h("small", "For ", h("bdi", user_id ?? "anyone"))),
    h("strong.number", decimal(rating)),
    h(
      "span.interval",
      h("i", { "--low": share(low), "--at": share(rating), "--high": share(high) }),
      h("small", `80% interval: ${decimal(low)} to ${decimal(high)}`),
    ),
    h("span.status", badge(label(source), SOURCE_TONES[source])),
  );
}

function filled({ id, result: report }) {
  const gappy = report.columns.filter((column) => column.blanks);
  const blanks = gappy.reduce((sum, column) => sum + column.blanks, 0);
  const columns = {
    Column: (column) => h("bdi", column.name),
    "Read as": (column) => LEFT_BLANK[column.kind] ?? label(column.kind),
    "Blanks#": (column) => number(column.blanks),
    "Filled#": (column) => number(column.filled),
    "Left blank since": (column) => column.left,
  };
  const save = () => download(`impute/table/${id}`, `filled-${id}`);
  return [
    h("p", `Filled ${number(report.filled)} of ${count(blanks, "blank")}.`),
    notes(report.notes),
    blanks > 0 && table(columns, gappy),
    h("div.actions", action("button.button.primary", "Download the filled table", save)),
  ];
}
