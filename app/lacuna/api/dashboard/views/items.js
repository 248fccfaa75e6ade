import { get } from "../api.js";
import { empty, heading, muted, tabs } from "../dom.js";
import { field, input, lookup, submit } from "../forms.js";
import { ranking, tile } from "../lists.js";
import { later, paged } from "../loading.js";

const PAGE = 24;
const TABS = { "": "All items", trending: "Trending" };

export default async function ({ show }) {
  if (show !== "trending") show = "";
  return [
    heading("Items", "Your catalogue, and what is popular now."),
    lookup("item", field("Item id", input("id", "", { required: true, maxlength: 256 })), submit("Look up")),
    tabs("items", "show", TABS, show),
    later(show ? trending : catalogue),
  ];
}

function catalogue() {
  async function next(cursor) {
    const { items, next_cursor } = await get("items", { limit: PAGE, cursor });
    return [items.map(tile), next_cursor];
  }
  const advice = "A file of your products gives them titles, prices and pictures.";
  return paged(
    "items",
    "ul.tiles",
    next,
    empty("No items yet", advice, "Import items", "import", { entity: "items" }),
  );
}

async function trending() {
  const { content } = await ranking("trending", { m: PAGE }, { name: "trending", tiles: true });
  return [
    muted("By the latest days' events, counted live. Where events have no dates, by all of them."),
    content,
  ];
}
