// A form that uploads a file as a job, with the options that settle how the file is read.

import { upload } from "./api.js";
import { failure, h } from "./dom.js";
import { field, form, input, select, submit } from "./forms.js";

/** Each option's label, then its hint if it is typed or its choices if it is picked. */
const OPTIONS = {
  columns: ["Columns", "By position, as in user_id,item_id,_,rating. A _ skips one."],
  separator: ["Separator", "One character, ::, tab or space."],
  encoding: ["Encoding", "Such as cp1250."],
  sheet: ["Sheet", "Its name, in a workbook."],
  header: ["First row", { true: "Is a header", false: "Is data" }],
  dates: ["Dates", { "day-first": "Day first", "month-first": "Month first" }],
  decimal: ["Decimal mark", { point: "Point", comma: "Comma" }],
};

/** The command line's options, which the server's messages name: each one's field here, and its wording. */
const FLAGS = {
  ...Object.fromEntries(Object.entries(OPTIONS).map(([name, [label]]) => [`--${name}`, [name, label]])),
  "--header": ["header", "First row: Is a header"],
  "--no-header": ["header", "First row: Is data"],
  "--skip-bad": ["skip_bad", "Skip bad rows"],
};

function option(name) {
  const [label, more] = OPTIONS[name];
  if (typeof more === "string") return field(label, input(name, "", { placeholder: "Automatic" }), more);
  return field(label, select(name, [["", "Automatic"], ...Object.entries(more)]));
}

export function uploadForm({ address, before, after, without = [], button, started }) {
  const file = h("input", { type: "file", name: "file", required: true });
  const options = Object.keys(OPTIONS).filter((name) => !without.includes(name));
  const progress = h("progress", { hidden: true, "aria-label": "Upload" });
  const fields = [
    before,
    field("File", file, "CSV, TSV, JSON, JSON Lines, Parquet or Excel; gzipped or not."),
    h("details.options", h("summary", "Reading options"), h("div.grid", options.map(option))),
    h("div.actions", submit(button), after, progress),
  ];
  return form(fields, async ({ file, ...parameters }) => {
    Object.assign(progress, { hidden: false, value: 0 });
    try {
      started(await upload(address, parameters, file, (share) => (progress.value = share)));
    } finally {
      progress.hidden = true;
    }
  });
}

/** A message about a file, in which each option that it names leads to that option's field. */
function withOptions(message) {
  return message.split(/(--[a-z-]+)/).map((part) => {
    if (!Object.hasOwn(FLAGS, part)) return part;
    const [name, wording] = FLAGS[part];
    return h("button.link", { onclick: () => reveal(name) }, wording);
  });
}

export const refused = (message) => failure(withOptions(message));
export const notes = (lines) => lines.length > 0 && h("ul.notes", lines.map((line) => h("li", withOptions(line))));

function reveal(name) {
  document.querySelector("details.options").open ||= name in OPTIONS;
  document.getElementsByName(name)[0]?.focus();
}
