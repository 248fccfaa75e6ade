// Parts of a view that load by themselves: once, a page at a time, or again and again.

import { failure, fill, h } from "./dom.js";
import { clock } from "./format.js";
import { action, button } from "./forms.js";
import { kept, repeat } from "./visit.js";

const LIVE_MILLISECONDS = 4000;
const REST = 3; // times as long as an answer took, so that an open page is little load on a busy server

const pending = new Set();

/** Resolves once no part is loading. */
export async function settled() {
  while (pending.size) await Promise.all(pending);
}

/**
 * An element that shows what `load()` gives, or why it could not. `reload()` loads it again, and an
 * answer that a later one has overtaken is dropped.
 */
export function later(load) {
  const element = h("div.page.part", h("p.loading", "Loading…"));
  let latest;
  element.reload = async () => {
    element.ariaBusy = "true";
    const loading = (latest = load().catch((error) => failed(error, element.reload)));
    pending.add(loading);
    const content = await loading;
    if (loading === latest) fill(element, content).ariaBusy = null;
    pending.delete(loading);
  };
  element.reload();
  return element;
}

export function failed(error, again) {
  return [failure(error.message), error.status !== 422 && h("div.actions", button("Try again", again))];
}

/**
 * An element that follows the server, with `refresh()` to do so at once. While the server does not answer,
 * it says so above `draw(data, true)` of the last data.
 */
export async function live(load, draw) {
  const element = h("div.page", { tabindex: -1 });
  let [data, loadedAt] = [await load(), Date.now()];
  let [shown, latest, due] = [null, null, 0];

  function show(trouble) {
    const showing = JSON.stringify([data, trouble]);
    if (showing === shown) return;
    shown = showing;
    const controls = () => [...element.querySelectorAll("a, button, select")];
    const focused = controls().indexOf(document.activeElement);
    const stale = trouble && failure(`${trouble} What you see is from ${clock(loadedAt)}.`);
    fill(element, stale, draw(data, Boolean(trouble)));
    if (focused >= 0) (controls()[focused] ?? element).focus({ preventScroll: true });
  }

  element.refresh = async () => {
    const [began, loading] = [Date.now(), (latest = load())];
    const [{ value, reason }] = await Promise.allSettled([loading]);
    if (loading !== latest) return;
    if (!reason) {
      [data, loadedAt] = [value, Date.now()];
      due = loadedAt + REST * (loadedAt - began);
    }
    show(reason?.message);
  };
  show();
  repeat(LIVE_MILLISECONDS, () => Date.now() < due || element.refresh());
  return element;
}

/**
 * A list with a button for more, or `nothing` if it is empty. `next(cursor)` resolves to
 * [a page's entries, the next cursor]. Under `name`, the visit keeps how many pages were shown.
 */
export async function paged(name, selector, next, nothing) {
  const [list, footer] = [h(selector), h("div.actions")];
  let cursor;
  let pages = 0;

  async function extend() {
    const [entries, after] = await next(cursor);
    if (!cursor) list.replaceChildren();
    list.append(...entries);
    [cursor, pages] = [after, pages + 1];
    footer.hidden = !cursor;
  }

  async function more() {
    const before = cursor ? list.children.length : 0;
    try {
      await extend();
    } catch (error) {
      if (error.status !== 410) throw error;
      [cursor, pages] = [undefined, 0];
      return fill(
        footer,
        action("button.button", "Start again", more),
        failure(error.message),
      ).firstChild.focus();
    }
    offer();
    list.children[before]?.querySelector("a, button")?.focus();
  }

  const offer = () => fill(footer, action("button.button", "Show more", more));
  const wanted = name && kept(name, () => pages);
  do await extend();
  while (cursor && pages < wanted);
  offer();
  return list.firstChild ? [list, footer] : nothing;
}

/** For `paged`: the pages of entries that are all at hand. */
export function slices(entries, size = 20) {
  return (at = 0) => [entries.slice(at, at + size), at + size < entries.length && at + size];
}
