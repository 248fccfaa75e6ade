import { get, path } from "./api.js";
import { badge, card, facts, h, heading, link } from "./dom.js";
import { ranking } from "./items.js";
import { untrained } from "./models.js";

export default async function ({ id = "" }) {
  const [item, ready] = await Promise.all([get(path`items/${id}`), get("readyz")]);
  const attributes = Object.entries(item.attributes).map(([name, value]) => [name, JSON.stringify(value)]);
  const about = card(
    [h("h2", "Details"), item.hidden && badge("Hidden from lists", "bad")],
    item.description ? h("p.prose", item.description) : h("p.muted", "It has no description."),
    item.tags.length > 0 &&
      h(
        "ul.chips",
        { "aria-label": "Tags" },
        item.tags.map((tag) => h("li", h("bdi", tag))),
      ),
    attributes.length > 0 && facts(Object.fromEntries(attributes)),
    ready.recommender && h("p", link("Suggest titles for it", "titles", { subject: "item_id", about: id })),
  );
  const similar = ready.recommender ? await similarItems(id) : untrained("recommender");
  return [heading(item.title || id, ["Item ", h("bdi", id)]), h("div.columns.profile", about, similar)];
}

async function similarItems(id) {
  const { source, content } = await ranking(path`items/${id}/similar`);
  const why = "The model knows nothing of this item yet, so these are the popular ones.";
  return card("Similar items", source === "popular" && h("p.muted", why), content);
}
