import { find, get, path, readiness } from "../api.js";
import { badge, card, chips, empty, facts, h, heading, link, muted, quoted } from "../dom.js";
import { plain } from "../format.js";
import { ranking, userChips } from "../lists.js";
import { later } from "../loading.js";
import { untrained } from "../models.js";
import { allowed, picture, pictureAddresses } from "../pictures.js";

const PAGE = 6;

export default async function ({ id = "" }) {
  const [item, ready] = await Promise.all([find(path`items/${id}`), readiness()]);
  if (!item) {
    const missing = empty(
      ["No item has the id ", quoted(id)],
      "It may be mistyped.",
      "Search for it",
      "search",
      { q: id },
    );
    return [heading("Item not found"), missing];
  }
  const lists = [
    card(
      "Bought together",
      later(() => related(id, "together")),
    ),
    card(
      "Similar items",
      later(() => related(id, "similar")),
    ),
  ];
  return [
    heading(item.title || id, ["Item ", h("bdi", id)]),
    details(item, ready.recommender),
    ready.recommender
      ? [
          h("div.columns.uneven", lists),
          card(
            "Audience",
            later(() => audience(id)),
          ),
        ]
      : untrained("recommender"),
  ];
}

function details(item, trained) {
  const attributes = Object.entries(item.attributes).map(([name, value]) => [name, plain(value)]);
  const addresses = pictureAddresses(item);
  const about = h(
    "div.stack",
    item.description ? h("p.prose", item.description) : muted("It has no description."),
    item.tags.length > 0 &&
      chips(
        "Tags",
        item.tags.map((tag) => h("bdi", tag)),
      ),
    trained && h("p", link("Suggest titles for it", "titles", { subject: "item_id", about: item.item_id })),
    addresses.length > 0 &&
      !addresses.some(allowed) &&
      h(
        "small",
        "To see its picture, add ",
        h("code", addresses[0].origin),
        " to ",
        h("code", "LACUNA_IMAGE_ORIGINS"),
        ".",
      ),
  );
  return card(
    [h("h2", "Details"), item.hidden && badge("Hidden from lists", "bad")],
    h("div.portrait", picture(item), about, attributes.length > 0 && facts(Object.fromEntries(attributes))),
  );
}

async function related(id, how) {
  const { source, content } = await ranking(path`items/${id}/${how}`, { m: PAGE }, { name: how });
  return [
    source === "popular" && muted("The model knows too little of this item, so these are the popular ones."),
    content,
  ];
}

async function audience(id) {
  const { users } = await get(path`items/${id}/audience`, { m: 24 });
  if (!users.length) return muted("The model knows no user who has yet to see it.");
  return [muted("The users who are likeliest to want it, and have not seen it."), userChips(users)];
}
