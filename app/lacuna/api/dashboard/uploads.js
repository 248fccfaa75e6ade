// A form that uploads a file as a job, with the options that settle how the file is read.

import { upload } from "./api.js";
import { failure, h } from "./dom.js";
import { field, form, input, select, submit } from "./forms.js";

/** Each option's label, then its hint if it is typed or its choices if it is picked. */
const OPTIONS = {
  columns: ["Columns", "By position, as in user_id,_,item_id, or by header, as in item_id=Handle."],
  separator: ["Separator", "One character, ::, tab or space."],
  encoding: ["Encoding", "Such as cp1250."],
  sheet: ["Sheet", "Its name, in a workbook."],
  header: ["First row", { true: "Is a header", false: "Is data" }],
  dates: ["Dates", { "day-first": "Day first", "month-first": "Month first", "year-first": "Year first" }],
  decimal: ["Decimal mark", { point: "Point", comma: "Comma" }],
  kind: ["Kind", "Of the events that have none, such as purchase."],
  attributes: ["Attributes", "The columns of items to keep, as in price,brand, or all."],
  blanks: ["Blanks", "What means a blank besides an empty cell, as in NA,?,-999."],
};

/** The server's messages name the command line's options. Each has a field here, a wording and maybe a value. */
const FLAGS = {
  "--columns": ["columns", "Columns"],
  "--separator": ["separator", "Separator"],
  "--encoding": ["encoding", "Encoding"],
  "--sheet": ["sheet", "Sheet"],
  "--header": ["header", "First row is a header", "true"],
  "--no-header": ["header", "First row is data", "false"],
  "--dates day-first": ["dates", "Day first", "day-first"],
  "--dates month-first": ["dates", "Month first", "month-first"],
  "--dates year-first": ["dates", "Year first", "year-first"],
  "--kind": ["kind", "Kind"],
  "--attributes all": ["attributes", "Keep all attributes", "all"],
  "--attributes": ["attributes", "Attributes"],
  "--blanks": ["blanks", "Blanks"],
  "--decimal point": ["decimal", "Decimal point", "point"],
  "--decimal comma": ["decimal", "Decimal comma", "comma"],
  "--skip-bad": ["skip_bad", "Skip bad rows"],
};

function option(name) {
  const [label, more] = OPTIONS[name];
  if (typeof more === "string") return field(label, input(name, "", { placeholder: "Automatic" }), more);
  return field(label, select(name, [["", "Automatic"], ...Object.entries(more)]));
}

export function uploadForm({ address, before, after, without = [], named, button, started }) {
  const file = h("input", { type: "file", name: "file", required: true });
  const options = Object.keys(OPTIONS).filter((name) => !without.includes(name));
  const progress = h("progress", { hidden: true, "aria-label": "Upload" });
  const settings = h("div.columns", options.map(option));
  let sent; // the file that the options were set for
  file.addEventListener("change", () => {
    if (!sent || file.files[0]?.name === sent) return;
    for (const control of settings.querySelectorAll("[name]")) control.value = "";
    sent = null;
  });
  const fields = [
    before,
    field("File", file, "CSV, TSV, JSON, JSON Lines, Parquet or Excel; gzipped or not."),
    h("details.options", h("summary.muted", "Reading options"), settings),
    h("div.actions", submit(button), after, progress),
  ];
  return form(fields, async ({ file, ...parameters }) => {
    sent = file.name;
    Object.assign(progress, { hidden: false, value: 0 });
    try {
      started(await upload(address, { ...parameters, name: named ? file.name : null }, file, (share) => (progress.value = share)));
    } finally {
      progress.hidden = true;
    }
  });
}

export const refused = (message) => failure(withButtons(message));
export const notes = (lines) =>
  lines.length > 0 &&
  h(
    "ul.notes",
    lines.map((line) => h("li", withButtons(line))),
  );

/** A message about a file, in which each option that it names is a button that sets the option. */
function withButtons(message) {
  return message.split(new RegExp(`(${Object.keys(FLAGS).join("|")})`)).map((part, at) => {
    if (at % 2 === 0) return part;
    const [name, wording, value] = FLAGS[part];
    return h("button.link", { onclick: () => settle(name, value) }, wording);
  });
}

function settle(name, value) {
  const [control] = document.getElementsByName(name);
  if (!control) return;
  if (control.type === "checkbox") control.checked = true;
  else control.closest("details").open = true;
  if (value) control.value = value;
  control.focus();
}
