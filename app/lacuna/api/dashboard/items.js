// Lists of items, a page at a time.

import { get } from "./api.js";
import { h, link } from "./dom.js";
import { precise } from "./format.js";
import { action } from "./forms.js";

export const itemLink = ({ item_id, title }) => link(h("bdi", title || item_id), "item", { id: item_id });

/** `next()` resolves to [the next page's entries, whether there are more]. */
export async function paged(selector, next) {
  const [entries, more] = await next();
  const list = h(selector, entries);
  const footer = h("div.actions", action("button.button", "Show more", extend));

  async function extend() {
    const [entries, more] = await next();
    list.append(...entries);
    if (more) return;
    list.lastChild.querySelector("a").focus();
    footer.remove();
  }

  return entries.length ? [list, more && footer] : h("p.muted", "No item is left to list.");
}

/** Any of the API's item lists, as { source, content }. */
export async function ranking(address, parameters) {
  let page;
  const content = await paged("ol.list.ranked", async () => {
    page = await get(address, { ...parameters, cursor: page?.next_cursor });
    return [page.items.map(entry), Boolean(page.next_cursor)];
  });
  return { source: page.source, content };
}

function entry(item) {
  const reasons = (item.because ?? []).map((reason, at) => [at > 0 && " · ", itemLink(reason)]);
  return h(
    "li",
    h(
      "div",
      itemLink(item),
      reasons.length ? h("small", "Because of ", reasons) : item.title && h("small", item.item_id),
    ),
    h("span.number.muted", { title: "Score" }, precise(item.score)),
  );
}
