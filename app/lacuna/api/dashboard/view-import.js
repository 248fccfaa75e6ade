import { download } from "./api.js";
import { h, heading, link, table } from "./dom.js";
import { count, number, label } from "./format.js";
import { action, checkbox, choice } from "./forms.js";
import { jobList } from "./jobs.js";
import { notes, refused, uploadForm } from "./uploads.js";

const ENTITIES = {
  feedback: ["Feedback", "A user and an item on each row; optionally a rating, kind, weight and time."],
  items: ["Items", "An id on each row; optionally a title, description, tags and attributes."],
};

export default async function ({ entity }) {
  const jobs = await jobList("Recent imports", ["import"], { result: account, error: refused });
  const form = uploadForm({
    address: "admin/import",
    before: choice("The file holds", "entity", ENTITIES, entity),
    after: [checkbox("skip_bad", "Skip bad rows"), checkbox("dry_run", "Only check the file")],
    without: ["blanks"],
    named: true,
    button: "Import",
    started: jobs.add,
  });
  return [
    heading("Import", "Upload a file as it is. Importing it twice changes nothing."),
    h("div.card", form),
    jobs,
  ];
}

function account({ id, result: report }) {
  const stored =
    report.changed === null ? "Nothing was stored." : `Added or changed ${count(report.changed, "row")}.`;
  const columns = report.columns.map(({ name, field }) =>
    h("li", h("bdi", name), field ? [" → ", h("code", field)] : h("span.muted", " ignored")),
  );
  return [
    h(
      "p",
      `Read ${count(report.read, "row")} of ${report.format}. ${stored} `,
      report.changed > 0 && link("Train on the new data", "training"),
    ),
    h("ul.chips", { "aria-label": "Columns" }, columns),
    notes(report.notes),
    report.sample?.length > 0 && sample(report.sample),
    report.rejected > 0 && rejections(id, report),
  ];
}

/** The first rows of a file that was only checked, as they would be stored. */
function sample(rows) {
  const cell = (value) => h("bdi", typeof value === "string" ? value : JSON.stringify(value));
  const names = [...new Set(rows.flatMap(Object.keys))];
  return table(Object.fromEntries(names.map((name) => [name, (row) => cell(row[name] ?? "")])), rows);
}

function rejections(id, { rejected, problems, unit, rejects_file }) {
  const columns = {
    [label(unit)]: (problem) => number(problem.line),
    Column: (problem) => problem.column,
    Cause: (problem) => problem.cause,
  };
  const save = () => download(`admin/jobs/${id}/rejects`, `rejects-${id}.csv`);
  const first = rejected > problems.length ? ` These are the first ${problems.length}.` : "";
  return [
    h("p.notice", `Rejected ${count(rejected, "row")}.${first}`),
    table(columns, problems),
    rejects_file && h("div.actions", action("button.button", "Download the rejected rows", save)),
  ];
}
