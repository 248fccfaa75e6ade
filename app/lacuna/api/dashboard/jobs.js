// Jobs, followed live until they end.

import { get, post } from "./api.js";
import { curves } from "./charts.js";
import { badge, failure, fill, h } from "./dom.js";
import { duration, label, percent, time } from "./format.js";
import { action, confirmed } from "./forms.js";
import { repeat } from "./visit.js";

const TONES = { queued: "neutral", running: "busy", succeeded: "good", failed: "bad", cancelled: "neutral" };
const ENDED_SHOWN = 10;

export const stateBadge = (job) => badge(label(job.state), TONES[job.state]);

export function jobName({ kind, params }) {
  const from = params.name ? ` from ${params.name}` : "";
  if (kind === "import") return `${params.options.dry_run ? "Check" : "Import"} ${params.entity}${from}`;
  if (kind === "undo") return `Undo the import${from}`;
  if (kind === "table") return `Fill ${params.name ?? "a table"}`;
  return `Train the ${kind}${params.preset === "paper" ? " (paper)" : ""}`;
}

/**
 * The recent jobs of some kinds, as an element with `add(job)` for one that has just been started.
 * `wanted(job)` picks among them, and `parts` are as for `jobCard`.
 */
export async function jobList(title, kinds, parts, wanted = () => true) {
  const list = h("div.stack");
  const section = h("section.stack", { hidden: true }, h("h2", title), list);
  const known = new Set();

  function add(job, open) {
    if (known.has(job.id)) return;
    known.add(job.id);
    list.prepend(jobCard(job, open, parts));
    section.hidden = false;
  }

  async function look() {
    const jobs = (await get("admin/jobs", { limit: 100, kind: kinds })).jobs.filter(wanted);
    const shown = jobs.filter((job, at) => at < ENDED_SHOWN || !job.finished_at);
    for (const job of shown.reverse()) add(job, job === jobs[0] || !job.finished_at);
  }

  await look();
  repeat(10_000, () => look().catch(() => {})); // for jobs begun elsewhere; a miss waits its turn
  section.has = (id) => known.has(id);
  section.add = (job) => {
    for (const ended of list.querySelectorAll(".job:not(:has(progress))")) ended.open = false;
    add(job, true);
    list.firstChild.scrollIntoView({ block: "nearest" });
  };
  return section;
}

/**
 * `result(job)` shows what a job achieved, `error(message)` why it failed, and `after(job)` what can be done
 * however it ended. The card is updated in parts, so that the keyboard's focus stays where it is.
 */
export function jobCard(job, open, { result, error = failure, after }) {
  const [state, when, stage] = [h("span", { role: "status" }), h("small"), h("span.muted")];
  const [bar, body] = [h("progress", { "aria-label": "Progress" }), h("div.stack")];
  const running = h("div.actions", stage, bar, action("button.button", "Cancel", cancel));
  const summary = h("summary.actions", h("strong", h("bdi", jobName(job))), state, when);
  const element = h("details.card.job", { open }, summary, h("div.stack", running, body));

  function show(news) {
    if (job.finished_at && !running.parentNode) return; // a late answer must not bring it back to life
    if (news.state !== job.state || !state.firstChild) fill(state, stateBadge(news));
    job = news;
    const took = job.started_at && job.finished_at ? ` · ${duration(job.started_at, job.finished_at)}` : "";
    fill(when, `Job ${job.id} · ${time(job.created_at)}${took}`);
    fill(
      stage,
      job.started_at
        ? `${label(job.stage || "starting")} · ${percent(job.progress)}`
        : "Waiting for a worker",
    );
    bar.value = job.progress;
    fill(body, job.finished_at && [outcome(), after?.(job)], curves(job.curves));
    if (job.finished_at) {
      if (running.contains(document.activeElement)) summary.focus();
      running.remove();
    }
  }

  function outcome() {
    if (job.state === "cancelled") return h("p.muted", "This job was cancelled.");
    return job.state === "succeeded" ? result(job) : error(job.error);
  }

  async function cancel() {
    const storing = job.kind === "import" && !job.params.options.dry_run;
    const loss = storing ? "Rows that are already stored will stay." : "Its work so far will be lost.";
    if (await confirmed(`Cancel job ${job.id}?`, loss, "Cancel the job", "Keep it running")) {
      show(await post(`admin/jobs/${job.id}/cancel`));
    }
  }

  show(job);
  if (!job.finished_at) {
    repeat(700, async () => {
      await get(`admin/jobs/${job.id}`).then(show, ({ message }) => fill(stage, `${message} Trying again…`));
      return !job.finished_at;
    });
  }
  return element;
}
