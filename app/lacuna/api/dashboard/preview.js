// The list that some options give, for a user, an item, a basket or a search.

import { find, path } from "./api.js";
import { card, caution, failure, h, muted, quoted } from "./dom.js";
import { field, input, keepTyped, select, textarea, values } from "./forms.js";
import { ranking, sourceBadge, unknownUser } from "./lists.js";
import { later } from "./loading.js";
import { asQuery, lines, parameters } from "./options.js";
import { visit } from "./visit.js";

const PAUSE = 300; // milliseconds after the last key
const MOST_CHECKED = 50; // of a basket's ids

/** Each place's name, the field that it needs, and its route and subject. */
const PLACES = {
  user: ["A user's home page", "user", ({ user }) => ["recommendations", { user_id: user }]],
  together: ["An item: bought together", "item", ({ item }) => [path`items/${item}/together`]],
  similar: ["An item: similar ones", "item", ({ item }) => [path`items/${item}/similar`]],
  basket: ["A basket", "basket", ({ basket }) => ["recommendations", { basket: lines(basket) }]],
  again: ["A user's items to buy again", "user", ({ user }) => [path`users/${user}/again`]],
  trending: ["What is trending", null, () => ["trending"]],
  search: ["A search", "q", ({ q }) => ["search", { q }]],
};

/** A card that follows its own fields, which begin as `examples`. Call its `soon()` when what `readOptions()` gives has changed. */
export function preview(readOptions, examples) {
  const place = select(
    "place",
    Object.entries(PLACES).map(([name, [wording]]) => [name, wording]),
    examples.place,
  );
  const subjects = {
    item: field("Item id", input("item", examples.item)),
    basket: field("Item ids, one on each line", textarea("basket", examples.item)),
    q: field("Words", input("q")),
  };
  const sent = field("Values that the page sends", parameters.control("sent", ""));
  const user = field("User id", input("user", examples.user, { placeholder: "Anyone" }));
  const onsubmit = (event) => event.preventDefault();
  const fields = h("form.fields", { onsubmit }, field("Show", place), user, Object.values(subjects), sent);
  keepTyped("preview", fields);

  const output = later(async () => {
    const needs = PLACES[place.value][1];
    for (const [name, element] of Object.entries(subjects)) element.hidden = name !== needs;
    try {
      const [options, typed] = [readOptions(), values(fields)];
      sent.hidden = !typed.sent && !/:[a-z_]/i.test(`${options.filter} ${options.boost}`);
      return await list(options, typed);
    } catch (error) {
      if (error.status === undefined) return failure(error.message); // a mistake in a field
      throw error;
    }
  });
  const element = card([h("h2", "Preview"), h("small", "Not counted in reports")], fields, output);
  let timer;
  element.soon = () => {
    clearTimeout(timer);
    output.ariaBusy = "true";
    timer = setTimeout(output.reload, PAUSE);
  };
  fields.addEventListener("input", element.soon);
  visit().addEventListener("abort", () => clearTimeout(timer));
  return element;
}

async function list(options, typed) {
  const [, needs, route] = PLACES[typed.place];
  if (needs && !typed[needs]) return muted("Fill in the fields above to see a list.");
  const [address, subject] = route(typed);
  const request = { ...options, ...subject, params: { ...options.params, ...parameters.read(typed.sent) } };
  if (typed.user) Object.assign(request, { explain: true }, needs !== "user" && { user_id: typed.user });
  const [{ source, content }, ...warnings] = await Promise.all([
    ranking(address, address === "recommendations" ? request : asQuery(request), {
      nothing: "No item passes.",
    }),
    unknownUser(typed.user),
    ...(needs === "basket" ? lines(typed.basket).slice(0, MOST_CHECKED).map(unknownItem) : []),
  ]);
  return [warnings, h("p.actions", h("span.muted", "Ranked as"), sourceBadge(source)), content];
}

async function unknownItem(id) {
  return (
    !(await find(path`items/${id}`)) && caution("No item has the id ", quoted(id), ", so it is ignored.")
  );
}
