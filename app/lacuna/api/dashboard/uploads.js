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

/**
 * `send(file, parameters)` starts the job. What was chosen for one file is not applied to another.
 * `clear()` empties the form.
 */
export function uploadForm({ before, after, without, button, send }) {
  const file = h("input", { type: "file", name: "file", required: true });
  const options = Object.keys(OPTIONS).filter((name) => !without.includes(name));
  const fields = [
    field("File", file, "CSV, TSV, JSON, JSON Lines, Parquet or Excel; gzipped or not."),
    before,
    h("details.options", h("summary.muted", "Reading options"), h("div.columns", options.map(option))),
    h("div.actions", submit(button), after),
  ];
  let sent = {};
  const element = form(fields, ({ file, ...parameters }) => {
    sent = { name: file.name, parameters };
    return send(file, { ...parameters, name: file.name });
  });

  function forget() {
    for (const control of element.querySelectorAll("[name]")) {
      if (control.value.trim() !== sent.parameters?.[control.name]) continue; // it is meant for the next file
      if (control.checked) control.checked = false;
      else if (!control.matches("[type=radio], [type=checkbox]")) control.value = "";
    }
    sent = {};
  }

  file.addEventListener("change", () => file.files[0]?.name !== sent.name && forget());
  element.clear = () => {
    forget();
    file.value = "";
  };
  return element;
}

/** Upload a file, with a bar of its progress after `place`. Resolves to the job. */
export async function uploading(place, address, parameters, file) {
  const progress = h("progress", { value: 0, "aria-label": "Upload" });
  place.after(progress);
  try {
    return await upload(address, parameters, file, (share) => (progress.value = share));
  } finally {
    progress.remove();
  }
}

/** "rejected-orders.csv" for "orders.xlsx". */
export function derivedName(prefix, { id, params }, suffix) {
  return `${prefix}-${params.name?.replace(/(\.\w+)?(\.gz)?$/, "") || id}${suffix}`;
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
  control.dispatchEvent(new Event("input", { bubbles: true }));
  control.focus();
}
