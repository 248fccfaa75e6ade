// A visit lasts from one change of view to the next. Whatever a view starts ends with its visit,
// and whatever it keeps comes back with Back, Forward and reloading.

const STORE = "lacuna-visits";
const REMEMBERED = 50; // as many as a browser's history holds

let controller = new AbortController();
let entry = null; // names this place in the history
let readers = {};

/** A signal that is aborted when the present visit ends. */
export const visit = () => controller.signal;

export function beginVisit() {
  save();
  controller.abort();
  controller = new AbortController();
  if (!history.state) history.replaceState(`${Date.now()}-${Math.random()}`, "");
  [entry, readers] = [history.state, {}];
  return visit();
}

/** What `read` gave when this place in the history was last left, if it has been. */
export function kept(name, read) {
  readers[name] = read;
  return stored()[entry]?.[name];
}

export function forgetVisits() {
  sessionStorage.removeItem(STORE);
  entry = null;
}

/** Call `step` every so often until it returns false, but not while the tab is hidden. */
export async function repeat(milliseconds, step) {
  const signal = visit();
  do await new Promise((resolve) => setTimeout(resolve, milliseconds));
  while (!signal.aborted && (document.hidden || (await step()) !== false));
}

const stored = () => JSON.parse(sessionStorage.getItem(STORE)) ?? {};

function save() {
  if (!entry) return;
  const { [entry]: memory = {}, ...others } = stored();
  for (const [name, read] of Object.entries(readers)) memory[name] = read();
  const latest = [...Object.entries(others), [entry, memory]].slice(-REMEMBERED);
  try {
    sessionStorage.setItem(STORE, JSON.stringify(Object.fromEntries(latest)));
  } catch {
    sessionStorage.removeItem(STORE); // it is full, which must not stop the next view from showing
  }
}

history.scrollRestoration = "manual"; // the browser would scroll before the content has come
addEventListener("pagehide", save);
