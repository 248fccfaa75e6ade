import { get, readiness } from "../api.js";
import { address, badge, card, facts, h, heading, link } from "../dom.js";
import { figureCards, report } from "../figures.js";
import { count, label, number, time } from "../format.js";
import { jobName, stateBadge } from "../jobs.js";
import { later, live } from "../loading.js";
import { headline, metricBars, MODELS, unmeasured } from "../models.js";

const DAYS = 30;
const DATABASES = { sqlite: "SQLite", postgresql: "PostgreSQL" };
const JOB_VIEWS = { import: "import", undo: "import", table: "imputation" };

export default async function () {
  const title = heading("Overview", "What Lacuna holds, and how it is doing.");
  return [title, later(results), await live(load, content)];
}

async function results() {
  const figures = await report(DAYS);
  if (!figures.lists) return null;
  const title = h("div.card-head", h("h2", `The last ${DAYS} days`), link("All reports", "reports"));
  return h("section.stack", title, h("div.figures", figureCards(figures)));
}

async function load() {
  const { lag_seconds: _, ...ready } = await readiness(); // the lag differs every time, and is not shown
  if (!ready.fresh) return { ready };
  const [status, { versions }, { jobs }] = await Promise.all([
    get("admin/status"),
    get("admin/models"),
    get("admin/jobs", { limit: 4 }),
  ]);
  return { ready, status, versions, jobs };
}

function content({ ready, status, versions, jobs }, silent) {
  if (silent)
    return card([h("h2", "Health"), badge("Not answering", "bad")], h("p.muted", "This page keeps trying."));
  if (!status) return health(ready);
  const served = (model) => versions.find((version) => version.id === ready[model]);
  const counts = { Items: status.items, Users: status.users, Events: status.feedback };
  return [
    !versions.length && firstSteps(status),
    h(
      "dl.counts",
      Object.entries(counts).map(([name, n]) => h("div.card", h("dt", name), h("dd.total", number(n)))),
    ),
    versions.length > 0 &&
      h(
        "div.columns",
        Object.keys(MODELS).map((model) => modelCard(model, served(model))),
      ),
    h("div.columns", health(ready, status), recent(jobs)),
  ];
}

function firstSteps(status) {
  const steps = [
    ["Import feedback", "A file of who liked, bought or rated what.", address("import"), status.feedback],
    ["Train the recommender", "Until then, every user gets the popular items.", address("training")],
    ["Look up a user", "See what they are recommended, and why.", address("users")],
  ];
  const next = steps.find(([, , , done]) => !done);
  const entries = steps.map((step) => {
    const [title, explanation, href, done] = step;
    const start = step === next ? h("a.button.primary", { href }, title) : done > 0 && badge("Done", "good");
    return h("li", h("div", h("strong", title), h("p.muted", explanation)), start);
  });
  const items = [
    "For titles, search and new items, ",
    link("import your items", "import", { entity: "items" }),
    " too.",
  ];
  return card("Get started", h("ol.list.ranked.wrapping", entries), h("p.muted", items));
}

function modelCard(model, version) {
  const name = h("h2", label(model));
  if (!version) {
    const train = h("a.button", { href: address("training", { model }) }, `Train the ${model}`);
    return card(
      [name, badge("Not trained")],
      h("p.muted", `${MODELS[model].purpose}.`),
      h("div.actions", train),
    );
  }
  const metric = headline(version);
  return card(
    [name, link("All versions", "versions", { model })],
    h(
      "p.muted",
      `Version ${version.id}, trained ${time(version.created_at)} on ${count(version.summary.rows, "row")}.`,
    ),
    metric ? metricBars(metric, [version]) : unmeasured(),
  );
}

function health(ready, status) {
  const serving = (version, otherwise) => (version ? `Serving version ${version}` : otherwise);
  const stored = status && {
    Database: DATABASES[status.database],
    Workers: status.workers === "celery" ? "Celery, through Redis" : "A local process",
    Queue: `${status.jobs.running} running, ${status.jobs.queued} waiting`,
  };
  return card(
    [h("h2", "Health"), ready.fresh ? badge("Healthy", "good") : badge("Degraded", "bad")],
    !ready.fresh &&
      h("p.notice.bad", "The database is out of reach or slow. Lists are still served, but writes may fail."),
    ready.rebuilding && h("p.notice", "A new version or a bulk import is loading, and is not served yet."),
    facts({
      Recommender: serving(ready.recommender, "Serving popular items"),
      Imputer: serving(ready.imputer, "Not trained"),
      ...stored,
    }),
  );
}

function recent(jobs) {
  const entries = jobs.map((job) =>
    h(
      "li",
      h(
        "div",
        link(h("bdi", jobName(job)), JOB_VIEWS[job.kind] ?? "training"),
        h("small", time(job.created_at)),
      ),
      stateBadge(job),
    ),
  );
  return card(
    "Recent jobs",
    jobs.length ? h("ul.list", entries) : h("p.muted", "Imports and trainings will show here."),
  );
}
