// Lists of items and of users.

import { ask, find, get, path } from "./api.js";
import { badge, caution, chips, h, link, muted, quoted } from "./dom.js";
import { decimal, number, plain, precise } from "./format.js";
import { paged } from "./loading.js";
import { picture } from "./pictures.js";

/** What a list can be ranked by. */
export const SOURCES = {
  personal: "Personal",
  trending: "Trending",
  popular: "Popular",
  together: "Bought together",
  similar: "Similar",
  again: "Buy again",
};

const SCORES =
  "Scores put a list in order, highest first. They may be below zero, and do not compare between lists.";

export const itemLink = ({ item_id, title }) => link(h("bdi", title || item_id), "item", { id: item_id });
export const sourceBadge = (source) =>
  badge(SOURCES[source] ?? "Search", source === "popular" ? "neutral" : "good");

export function userChips(users) {
  const links = users.map(({ user_id }) => link(h("bdi", user_id), "users", { id: user_id }));
  return chips("Users", links);
}

/** A warning if nobody has this id, since lists answer for anyone. */
export async function unknownUser(id) {
  if (!id || (await find(path`users/${id}`, { limit: 1 }))) return null;
  return caution("No user has the id ", quoted(id), ". This is what a new visitor would get.");
}

/**
 * Any of the API's item lists, as { source, content }. An operator's look is a preview, which no report counts.
 * Under `name`, the visit keeps its pages. With `tiles`, it is laid out as a shop would.
 */
export async function ranking(address, options, { name, tiles, nothing = "No item is left to list." } = {}) {
  const fetchPage = address === "recommendations" ? ask : get;
  let source;
  async function next(cursor) {
    const page = await fetchPage(address, { ...options, attributes: true, preview: true, cursor });
    source = page.source;
    return [page.items.map(tiles ? tile : entry), page.next_cursor];
  }
  const list = await paged(name, tiles ? "ol.tiles" : "ol.list.ranked", next);
  return { source, content: list ? [list, !tiles && h("small", SCORES)] : muted(nothing) };
}

export function tile(item) {
  const hidden = item.hidden && h("p", badge("Hidden", "bad"));
  return h("li", picture(item), h("div", itemLink(item), glance(item), hidden));
}

function entry(item) {
  const others = (item.because ?? []).filter(({ item_id }) => item_id !== item.item_id);
  const reasons = others.map((reason, at) => [at > 0 && " · ", itemLink(reason)]);
  return h(
    "li",
    picture(item),
    h("div", itemLink(item), glance(item), reasons.length > 0 && h("small", "Because of ", reasons)),
    h("span.number.muted", { title: "Score" }, precise(item.score)),
  );
}

/** The brand, price and stock, where an item has them, or else its id. */
function glance({ item_id, title, attributes }) {
  const { brand = null, price = null, stock } = attributes ?? {};
  const parts = [
    price !== null && h("span.price", typeof price === "number" ? decimal(price) : plain(price)),
    brand !== null && h("bdi", plain(brand)),
    typeof stock === "number" &&
      (stock > 0 ? h("span", `${number(stock)} in stock`) : h("span.warning", "Out of stock")),
  ];
  return h("small.glance", parts.some(Boolean) ? parts : title && item_id);
}
