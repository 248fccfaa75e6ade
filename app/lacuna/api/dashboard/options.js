// A list's options as fields of a form, for scenarios and for an experiment's variants.

import { h } from "./dom.js";
import { plain } from "./format.js";
import { field, input, select, textarea } from "./forms.js";
import { SOURCES } from "./lists.js";
import { FIELD_NAMES } from "./problems.js";

// Each kind of option has a control, and can write its value as text and read it back.

const expression = (placeholder) => ({
  control: (name, text) => textarea(name, text, { class: "code", placeholder: `e.g. ${placeholder}` }),
  write: String,
  read: String,
});
const numeric = (placeholder, limits) => ({
  control: (name, text) => input(name, text, { type: "number", placeholder, ...limits }),
  write: String,
  read: Number,
});
const picked = (choices, read = JSON.parse) => ({
  control: (name, text) => select(name, [["", "Not set"], ...Object.entries(choices)], text),
  write: String,
  read,
});
const listed = (placeholder, toLines = (list) => list, fromLines = (list) => list) => ({
  control: (name, text) => textarea(name, text, { placeholder }),
  write: (value) => toLines(value).join("\n"),
  read: (text) => fromLines(lines(text)),
});
/** Lines such as "brand: 2", parted by the two groups of `pattern`. */
function paired(example, pattern, toPairs, fromPairs) {
  function pair(line) {
    const found = line.match(pattern);
    if (!found) throw new Error(`“${line}” should be written like “${example}”.`);
    return found.slice(1);
  }
  const toLines = (value) => toPairs(value).map((parts) => parts.join(": "));
  return listed(`e.g. ${example}`, toLines, (list) => fromPairs(list.map(pair)));
}

const COUNTED = /^(.+?)\s*:\s*(\d+)$/;
const SHARE = { min: 0, max: 1, step: "any" };
const YES_NO = { true: "Yes", false: "No" };

const pins = paired(
  "item-id: 1",
  COUNTED,
  (list) => list.map((pin) => [pin.item_id, pin.position]),
  (pairs) => pairs.map(([item_id, position]) => ({ item_id, position: Number(position) })),
);
const caps = paired("brand: 2", COUNTED, Object.entries, (pairs) =>
  Object.fromEntries(pairs.map(([name, most]) => [name, Number(most)])),
);
export const parameters = paired(
  "most: 20",
  /^:?(.+?)\s*:\s*(.+)$/,
  (values) => Object.entries(values).map(([name, value]) => [name, JSON.stringify(value)]),
  (pairs) => Object.fromEntries(pairs.map(([name, text]) => [name, jsonOrText(text)])),
);

const OPTIONS = {
  filter: [expression("stock > 0 AND price < 50"), "A SQL condition. Only items that pass it are listed."],
  boost: [
    expression("CASE WHEN margin > 0.3 THEN 2 ELSE 1 END"),
    "A factor on each item's odds: 2 doubles them.",
  ],
  source: [picked(SOURCES, String), "In place of the page's own ranking."],
  m: [numeric("10", { min: 1, max: 1000 })],
  pin: [pins, "An item and its place on each line."],
  max_per: [caps, "The most on a page with one value."],
  diversity: [numeric("0", SHARE), "Up to 1: favour items unlike each other."],
  explore: [numeric("0", SHARE), "Up to 1: the share of places for new items."],
  params: [parameters, "For the :names in the filter and the boost."],
  keep_seen: [picked({ false: "Leave out", true: "Keep" })],
  seen_kinds: [listed("Every kind"), "One on each line, such as purchase."],
  exclude: [listed(), "One id on each line."],
  tag: [listed(), "One on each line."],
  all_tags: [listed(), "One on each line."],
  not_tag: [listed(), "One on each line."],
  explain: [picked(YES_NO), "With each item, to your site."],
  attributes: [picked(YES_NO), "With each item, to your site."],
};

const optionName = (name) => FIELD_NAMES[name] ?? name[0].toUpperCase() + name.slice(1);
export const lines = (text) => text.match(/\S(.*\S)?/g) ?? [];

/** Fields for every option, with all but `first` folded away. `read()` gives the options that are set. */
export function optionFields(saved, first) {
  const entries = Object.entries(OPTIONS).map(([name, [kind, hint]]) => {
    const control = kind.control(name, (saved[name] ?? null) === null ? "" : kind.write(saved[name]));
    return { name, kind, control, before: control.value, element: field(optionName(name), control, hint) };
  });
  const group = (shown) =>
    h(
      "div.fields",
      entries.flatMap(({ name, element }) => (first.includes(name) === shown ? element : [])),
    );
  const open = entries.some(({ name, before }) => before && !first.includes(name));
  const element = h(
    "div.stack",
    group(true),
    h("details", { open }, h("summary.muted", "More options"), group(false)),
  );

  element.read = () => {
    const options = { ...saved };
    for (const { name, kind, control, before } of entries) {
      if (control.value === before) continue; // text cannot spell every value, so an untouched one stays as it is
      if (control.value.trim()) options[name] = kind.read(control.value.trim());
      else delete options[name];
    }
    return options;
  };
  return element;
}

/** Options at a glance, or `nothing` if none is set. */
export function optionSummary(options, nothing) {
  const entries = Object.entries(options).flatMap(([name, value]) => {
    if (value === null) return [];
    const text = name === "source" ? SOURCES[value] : (OPTIONS[name]?.[0].write ?? plain)(value);
    return h("li", h("span.muted", optionName(name)), " ", h("code", text.replaceAll("\n", ", ")));
  });
  return entries.length ? h("ul.chips", entries) : h("p.muted", nothing);
}

/** Options as a query string spells them. */
export function asQuery({ pin = [], max_per = {}, params = {}, ...others }) {
  return {
    ...others,
    ...Object.fromEntries(Object.entries(params).map(([name, value]) => [`param.${name}`, value])),
    pin: pin.map(({ item_id, position }) => `${item_id}:${position}`),
    max_per: Object.entries(max_per).map((parts) => parts.join(":")),
  };
}

function jsonOrText(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
