// What went wrong, in an operator's words. The API words its answers for programs.

import { label } from "./format.js";

const BY_CODE = {
  Expired: "This list has changed since its first page.",
  NotTrained: "This needs a model that is not trained yet.",
};
const BY_STATUS = {
  0: "The server cannot be reached.",
  500: "Lacuna failed. The server's log has the cause.",
};

/** The screen's names for those of the API's fields that do not speak for themselves. */
export const FIELD_NAMES = {
  m: "Items on a page",
  q: "Words",
  params: "Values",
  pin: "Pins",
  max_per: "Caps",
  tag: "Any of these tags",
  all_tags: "All of these tags",
  not_tag: "None of these tags",
  exclude: "Never these items",
  keep_seen: "Items the user has seen",
  seen_kinds: "Kinds that count as seen",
  explore: "Exploration",
  explain: "Send reasons",
  attributes: "Send attributes",
  detect: "Lift to plan for",
};

export class Problem extends Error {
  /** A status of 0 means that no answer came. */
  constructor(status, message = BY_STATUS[status] ?? `The server answered ${status}.`) {
    super(message);
    this.status = status;
  }
}

/** From an answer's status and problem details, which a proxy's own page lacks. */
export function problemOf(status, body) {
  const faults = body?.errors?.slice(0, 3).map(fault).join("\n");
  const detail = body?.detail?.replace(/^[a-z][\w.]*(?=: |, at )/, fieldName);
  return new Problem(status, BY_CODE[body?.code] ?? BY_STATUS[status] ?? faults ?? detail);
}

function fault({ field, message }) {
  const plain = message.replace(
    /^(Input|String|Tuple|List|Dictionary) should|( after validation.*)/g,
    (_, subject) => (subject ? "it should" : ""),
  );
  return field && field !== "body"
    ? `${fieldName(field)}: ${plain}.`
    : `${plain[0].toUpperCase()}${plain.slice(1)}.`;
}

/** "variants.b.max_per.brand" as "Variant b, Caps". */
function fieldName(field) {
  const [first, second, ...rest] = field.split(".");
  if (first === "variants" && second)
    return [`Variant ${second}`, ...rest.slice(0, 1).map(fieldName)].join(", ");
  return Object.hasOwn(FIELD_NAMES, first) ? FIELD_NAMES[first] : label(first);
}
