import { get, post, readiness } from "../api.js";
import { badge, card, failure, fill, h, heading, tabs } from "../dom.js";
import { count, label, megabytes, time } from "../format.js";
import { button, confirmed, field, select } from "../forms.js";
import { live } from "../loading.js";
import { headline, lift, methodsTable, metricBars, MODELS, unmeasured, untrained } from "../models.js";

export default async function ({ model, version }) {
  if (!Object.hasOwn(MODELS, model)) model = "recommender";
  const refusal = h("div.output");
  const picks = { first: version }; // what is compared, which outlasts a refresh

  async function load() {
    const { versions } = await get("admin/models", { model });
    const ready = await readiness();
    return { versions, served: ready[model], rebuilding: ready.rebuilding };
  }

  async function change(route, body, to, verb) {
    const consequence = `Every server will answer from version ${to.id}. You can switch back at any time.`;
    if (!(await confirmed(`${verb} version ${to.id}?`, consequence, `${verb} version ${to.id}`))) return;
    fill(
      refusal,
      await post(route, body).then(
        () => null,
        (error) => failure(error.message),
      ),
    );
    await content.refresh(); // also after a refusal, which may mean that this page was out of date
  }

  const content = await live(load, (state) =>
    state.versions.length
      ? [listing(model, state, change), comparison(state.versions, picks)]
      : untrained(model),
  );
  const names = Object.fromEntries(Object.keys(MODELS).map((name) => [name, label(name)]));
  return [
    heading("Versions", "Each training publishes one. Any that is kept can serve again."),
    tabs("versions", "model", names, model),
    refusal,
    content,
  ];
}

function listing(model, state, change) {
  const active = state.versions.find((version) => version.active);
  const earlier = state.versions.find((version) => version.id < active?.id && !version.held_back);
  const rollBack = () => change("admin/models/rollback", { model, to: earlier.id }, earlier, "Roll back to");
  const refused = active && active.id !== state.served && !state.rebuilding;
  return card(
    [h("h2", `${label(model)} versions`), earlier && button("Roll back", rollBack)],
    refused &&
      failure(
        `Version ${active.id} could not be loaded, and the server's log says why. Activate another, or train again.`,
      ),
    h(
      "ul.list.wrapping",
      state.versions.map((version) => entry(version, state, change)),
    ),
  );
}

/** The store says which version is active, and the server which one it has been able to load. */
function standing({ id, active }, { served, rebuilding }) {
  if (id === served) return active ? badge("Active", "good") : badge("Serving for now", "warning");
  return active && (rebuilding ? badge("Loading", "busy") : badge("Cannot be loaded", "bad"));
}

function entry(version, state, change) {
  const { id, preset, summary, held_back } = version;
  const metric = headline(version);
  const sizes = [count(summary.rows, "row"), count(summary.users, "user"), count(summary.items, "item")];
  if (summary.dislikes) sizes.push(count(summary.likes, "like"), count(summary.dislikes, "dislike"));
  const baseline = MODELS[version.model].baseline.toLowerCase();
  const activate = () => change(`admin/models/${id}/activate`, undefined, version, "Activate");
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
    h("span.status.actions", standing(version, state), !version.active && button("Activate", activate)),
  );
}

/** At first, the version that was asked for or the active one, beside its nearest rival. */
function comparison(versions, picks) {
  const active = versions.find((version) => version.active) ?? versions[0];
  const first = versions.find((version) => String(version.id) === picks.first) ?? active;
  const second = first === active ? versions.find((version) => version !== first) : active;
  const options = versions.map(({ id }) => [String(id), `Version ${id}`]);
  const pickers = [
    select("first", options, String(first.id)),
    select("second", [["", "No other"], ...options], picks.second ?? String(second?.id)),
  ];
  const charts = h("div.stack");

  function draw() {
    const picked = pickers.flatMap(({ value }) => versions.filter((version) => String(version.id) === value));
    const names = [...new Set(picked.flatMap((version) => Object.keys(version.summary.metrics)))];
    const distinct = [...new Set(picked)];
    const bars = h(
      "div.columns",
      names.map((name) => metricBars(name, distinct)),
    );
    fill(charts, names.length ? [bars, distinct.map(methodsTable)] : unmeasured());
  }

  function pick({ target }) {
    picks[target.name] = target.value;
    draw();
  }

  draw();
  return card(
    "Quality on held-out data",
    h(
      "p.muted",
      "Each version was measured on the data of its day, so read it against the baseline below it.",
    ),
    versions.length > 1 &&
      h("div.row", { onchange: pick }, field("Compare", pickers[0]), field("With", pickers[1])),
    charts,
  );
}
