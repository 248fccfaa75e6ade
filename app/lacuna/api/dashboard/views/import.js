import { download, get, post } from "../api.js";
import { badge, card, caution, chips, fill, h, heading, link, muted, table } from "../dom.js";
import { count, label, number, plain, time } from "../format.js";
import { action, checkbox, choice, confirmed } from "../forms.js";
import { jobCard, jobList } from "../jobs.js";
import { later, paged, slices } from "../loading.js";
import { derivedName, notes, refused, uploadForm, uploading } from "../uploads.js";

const ENTITIES = {
  feedback: ["Feedback", "Orders, views or ratings: a user and an item on each row."],
  items: ["Items", "A catalogue: an id on each row, with its title, price and so on."],
};

export default async function ({ entity }) {
  const imports = async () => (await get("admin/imports")).imports;
  const records = await imports();

  /** A cancelled or failed import may have stored some rows too. */
  function undoable({ params }) {
    if (params.entity !== "feedback" || !params.import_id) return null;
    const own = (record) => record.id === params.import_id;
    const known = records.find((record) => own(record) && record.state !== "unfinished");
    return later(async () => undoing(known ?? (await imports()).find(own)));
  }

  const parts = { result: account, error: refused, after: undoable };
  const jobs = await jobList("Recent imports", ["import"], parts, (job) => !job.params.options.dry_run);
  const review = h("section.stack", { "aria-label": "What was read" });
  const offer = h("div.actions");

  async function check(file, parameters) {
    async function store() {
      const job = await uploading(offer.firstChild, "admin/import", parameters, file);
      form.clear();
      fill(review);
      jobs.add(job);
    }
    const result = (job) => [account(job), offer];
    const lasting =
      parameters.entity === "items" ? "An import of items cannot be undone." : "You can undo it afterwards.";
    fill(review);
    const job = await uploading(skip, "admin/import", { ...parameters, dry_run: true }, file);
    fill(offer, action("button.button.primary", "Import these rows", store), h("small", lasting));
    fill(review, jobCard(job, true, { result, error: refused })).scrollIntoView({ block: "nearest" });
  }

  const skip = checkbox("skip_bad", "Skip bad rows");
  const form = uploadForm({
    before: choice("The file holds", "entity", ENTITIES, entity),
    after: skip,
    without: ["blanks"],
    button: "Check the file",
    send: check,
  });
  form.addEventListener("input", () =>
    fill(offer, caution("The file or its options have changed. Check it again.")),
  );

  const others = records.filter((record) => record.changed && !jobs.has(record.job_id));
  return [
    heading("Import", "Upload a file as it is. You see what was read before anything is stored."),
    h("div.card", form),
    review,
    jobs,
    others.length > 0 &&
      card(
        "Other imports of feedback",
        await paged("imports", "ul.list.wrapping", slices(others.map(entry))),
      ),
  ];
}

function account(job) {
  const report = job.result;
  const checked = report.changed === null;
  const stored = checked ? "Nothing is stored yet." : `Added or changed ${count(report.changed, "row")}.`;
  const columns = report.columns.map(({ name, field }) => [
    h("bdi", name),
    field ? [" → ", h("code", field)] : h("span.muted", " ignored"),
  ]);
  return [
    h(
      "p",
      `Read ${count(report.read, "row")} of ${report.format}. ${stored} `,
      report.changed > 0 && h("span.next-step", link("Train on the new data", "training")),
    ),
    chips("Columns", columns),
    notes(report.notes),
    report.sample?.length > 0 && [
      h("small", "The first rows, as they would be stored:"),
      sample(report.sample),
    ],
    report.rejected > 0 && rejections(job),
  ];
}

function sample(rows) {
  const names = [...new Set(rows.flatMap(Object.keys))];
  const columns = names.map((name) => [name, (row) => h("bdi.cell", plain(row[name] ?? ""))]);
  return table(Object.fromEntries(columns), rows);
}

function rejections(job) {
  const { rejected, problems, unit, rejects_file } = job.result;
  const columns = {
    [label(unit)]: (problem) => number(problem.line),
    Column: (problem) => problem.column,
    Cause: (problem) => problem.cause,
  };
  const save = () => download(`admin/jobs/${job.id}/rejects`, derivedName("rejected", job, ".csv"));
  const first = rejected > problems.length ? ` These are the first ${problems.length}.` : "";
  return [
    caution(`Rejected ${count(rejected, "row")}.${first}`),
    table(columns, problems),
    rejects_file && h("div.actions", action("button.button", "Download the rejected rows", save)),
  ];
}

function entry(record) {
  const details = `${time(record.started_at)} · added or changed ${count(record.changed, "row")}`;
  return h("li", h("div", h("bdi", record.name), h("small", details)), h("span", undoing(record)));
}

function undoing(record) {
  if (!record?.changed) return null;
  const undone = () =>
    h("p.actions.undone", badge("Undone"), h("span.muted", "Its events have been taken back."));
  const element = h("div.actions", { tabindex: -1 });

  async function undo() {
    const consequence =
      `Its ${count(record.changed, "event")} will be removed, and any that it overwrote put back. ` +
      "A model that has learnt from them forgets them at its next training.";
    if (!(await confirmed(`Undo the import of ${record.name}?`, consequence, "Undo the import"))) return;
    const { state } = await post(`admin/imports/${record.id}/undo`);
    const begun = muted("A job is taking its events back. Overview shows when it has ended.");
    fill(element, state === "undone" ? undone() : begun).focus();
  }

  if (record.state === "undone") return undone();
  return fill(element, action("button.button", "Undo", undo), record.needs && muted(record.needs));
}
