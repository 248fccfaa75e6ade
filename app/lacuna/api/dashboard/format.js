// Numbers, times and names as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const number = formatter();
export const precise = formatter({ minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
export const decimal = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const percent = formatter({ style: "percent" });
export const change = formatter({ style: "percent", signDisplay: "exceptZero" });
export const megabytes = (bytes) => `${precise(bytes / 1e6)}\u00a0MB`;
export const count = (n, noun) => `${number(n)}\u00a0${noun}${n === 1 ? "" : "s"}`;

/** A date that came with no time is stored as midnight in UTC, and is the same day everywhere. */
export function day(moment) {
  const timeZone = new Date(moment) % 86_400_000 ? undefined : "UTC";
  return new Date(moment).toLocaleDateString(undefined, { dateStyle: "medium", timeZone });
}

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
    .replace(/[a-z]+/g, (word, at) => ACRONYMS[word] ?? (at ? word : word[0].toUpperCase() + word.slice(1)));
}
