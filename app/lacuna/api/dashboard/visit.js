// A visit lasts from one change of view to the next. Whatever a view repeats ends with its visit.

let latest = 0;

/** A function that tells whether the present visit is still going on. */
function visiting() {
  const visit = latest;
  return () => visit === latest;
}

export function beginVisit() {
  latest += 1;
  return visiting();
}

/** Call `step` every so often until it returns false, but not while the tab is hidden. */
export async function repeat(milliseconds, step) {
  const current = visiting();
  do await new Promise((resolve) => setTimeout(resolve, milliseconds));
  while (current() && (document.hidden || (await step()) !== false));
}
