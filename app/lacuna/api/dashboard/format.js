// Numbers, times and names as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const number = formatter();
export const precise = formatter({ minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
export const decimal = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const percent = formatter({ style: "percent" });
export const rate = formatter({ style: "percent", maximumSignificantDigits: 3 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const change = formatter({ style: "percent", signDisplay: "exceptZero" });
export const megabytes = (bytes) => `${precise(bytes / 1e6)}\u00a0MB`;
export const count = (n, noun) => `${number(n)}\u00a0${noun}${n === 1 ? "" : "s"}`;

export const dateOnly = (moment) => new Date(moment) % 86_400_000 === 0;

/** A date that came with no time is stored as midnight in UTC, and is the same day everywhere. */
export function day(moment) {
  const timeZone = dateOnly(moment) ? "UTC" : undefined;
  return new Date(moment).toLocaleDateString(undefined, { dateStyle: "medium", timeZone });
}

export const shortDay = (date) =>
  new Date(date).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
export const clock = (moment) => new Date(moment).toLocaleTimeString(undefined, { timeStyle: "short" });
export const time = (moment) =>
  new Date(moment).toLocaleString(undefined, {
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });

export function duration(from, to) {
  const seconds = Math.max(1, Math.round((new Date(to) - new Date(from)) / 1000));
  return seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
}

const ACRONYMS = { rmse: "RMSE", mae: "MAE", ndcg: "nDCG", map: "mAP" };

/** "validation_rmse" as "Validation RMSE". */
export function label(name) {
  return name
    .replaceAll("_", " ")
    .replace(
      /\b[a-z]+/g,
      (word, at) => ACRONYMS[word] ?? (at ? word : word[0].toUpperCase() + word.slice(1)),
    );
}

/** Any JSON value. Text needs no quotes, nor a list brackets. */
export function plain(value) {
  if (Array.isArray(value)) return value.map(plain).join(", ");
  return typeof value === "string" ? value : JSON.stringify(value);
}
