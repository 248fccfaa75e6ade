import { get, post } from "./api.js";
import { address, badge, card, failure, fill, h, heading } from "./dom.js";
import { count, label, megabytes, time } from "./format.js";
import { action, confirmed, field, select } from "./forms.js";
import { headline, lift, metricBars, MODELS, unmeasured, untrained } from "./models.js";

export default async function ({ model, version }) {
  if (!Object.hasOwn(MODELS, model)) model = "recommender";
  const content = h("div.page", { tabindex: -1 });

  async function load() {
    const { versions } = await get("admin/models", { model });
    fill(
      content,
      versions.length ? [listing(model, versions, change), comparison(versions, version)] : untrained(model),
    );
  }

  async function change(route, to, verb) {
    const consequence = `Every server will answer from version ${to.id}. You can switch back at any time.`;
    if (!(await confirmed(`${verb} version ${to.id}?`, consequence, `${verb} version ${to.id}`))) return;
    const refusal = await post(route, { model, to: to.id }).then(
      () => null,
      (error) => failure(error.message),
    );
    await load(); // also after a refusal, which may mean that this page was out of date
    if (refusal) content.prepend(refusal);
    content.focus({ preventScroll: true });
  }

  await load();
  const tabs = Object.keys(MODELS).map((name) =>
    h(
      "a",
      { href: address("versions", { model: name }), "aria-current": name === model && "true" },
      label(name),
    ),
  );
  return [
    heading("Versions", "Each training publishes one. Any that is kept can serve again."),
    h("div.tabs", tabs),
    content,
  ];
}

function listing(model, versions, change) {
  const active = versions.find((version) => version.active);
  const earlier = versions.find((version) => version.id < active?.id && !version.held_back);
  const rollBack =
    earlier &&
    action("button.button", "Roll back", () => change("admin/models/rollback", earlier, "Roll back to"));
  return card(
    [h("h2", `${label(model)} versions`), rollBack],
    h(
      "ul.list.wrapping",
      versions.map((v) => entry(v, change)),
    ),
  );
}

function entry(version, change) {
  const { id, preset, summary, held_back } = version;
  const metric = headline(version);
  const sizes = [count(summary.rows, "row"), count(summary.users, "user"), count(summary.items, "item")];
  if (summary.dislikes) sizes.push(count(summary.likes, "like"), count(summary.dislikes, "dislike"));
  const baseline = MODELS[version.model].baseline.toLowerCase();
  const activate = () => change(`admin/models/${id}/activate`, version, "Activate");
  return h(
    "li",
    h(
      "div",
      h("p", h("strong", `Version ${id}`), h("span.muted", ` · ${time(version.created_at)}`)),
      h("small", [`${label(preset)} preset`, ...sizes, megabytes(version.size)].join(" · ")),
      held_back && !version.active && h("small.warning", `Held back. ${held_back}`),
      summary.warning && summary.warning !== held_back && h("small.warning", summary.warning),
    ),
    metric && lift(version, metric, ` ${label(metric)} vs ${baseline}`),
    h(
      "span.status",
      version.active ? badge("Active", "good") : action("button.button", "Activate", activate),
    ),
  );
}

/** At first, the version that was asked for or the active one, beside its nearest rival. */
function comparison(versions, asked) {
  const active = versions.find((version) => version.active) ?? versions[0];
  const first = versions.find((version) => String(version.id) === asked) ?? active;
  const second = first === active ? versions.find((version) => version !== first) : active;
  const options = versions.map(({ id }) => [id, `Version ${id}`]);
  const pickers = [
    select("first", options, first.id),
    select("second", [["", "No other"], ...options], second?.id),
  ];
  const charts = h("div.columns");

  function draw() {
    const picked = pickers.flatMap(({ value }) => versions.filter((version) => String(version.id) === value));
    const names = [...new Set(picked.flatMap((version) => Object.keys(version.summary.metrics)))];
    fill(charts, names.length ? names.map((name) => metricBars(name, [...new Set(picked)])) : unmeasured());
  }

  draw();
  return card(
    "Quality on held-out data",
    h(
      "p.muted",
      "Each version was measured on the data of its day, so read it against the baseline below it.",
    ),
    versions.length > 1 &&
      h("div.row", { onchange: draw }, field("Compare", pickers[0]), field("With", pickers[1])),
    charts,
  );
}
