import { find, get, path, readiness } from "../api.js";
import { badge, card, empty, h, heading, link, muted } from "../dom.js";
import { clock, dateOnly, day, decimal, label, number } from "../format.js";
import { field, input, lookup, submit } from "../forms.js";
import { itemLink, ranking, sourceBadge, unknownUser, userChips } from "../lists.js";
import { later, paged } from "../loading.js";

const [EVENTS, ITEMS, DUE] = [15, 8, 3]; // on a page
const TONES = {
  purchase: "good",
  cart: "busy",
  add_to_cart: "busy",
  dislike: "bad",
  return: "bad",
  refund: "bad",
};

export default async function ({ id }) {
  return [
    heading("Users", "What a user has done, beside what they are recommended and why."),
    lookup("users", field("User id", input("id", id, { required: true, maxlength: 256 })), submit("Look up")),
    later(() => (id ? profile(id) : suggestions())),
  ];
}

async function suggestions() {
  const { users } = await get("users", { limit: 24 });
  if (!users.length)
    return empty("No users yet", "A user is whoever has given feedback.", "Import feedback", "import");
  return card("Or pick one", userChips(users));
}

async function profile(id) {
  const [unknown, history, ready, { source, content }] = await Promise.all([
    unknownUser(id),
    timeline(id),
    readiness(),
    ranking(path`users/${id}/recommendations`, { m: ITEMS, explain: true }, { name: "recommendations" }),
  ]);
  const personal = source === "personal";
  const why = ready.recommender
    ? "The model knows nothing of this user's taste, so these are the popular items."
    : ["These are the popular items. ", link("Train the recommender", "training"), " to make them personal."];
  const recommended = card(
    [h("h2", "Recommendations"), sourceBadge(source)],
    !personal && muted(why),
    content,
  );
  if (unknown) return [unknown, recommended];
  const more = personal && [
    card(
      "Buy again",
      later(() => again(id)),
    ),
    card(
      "Similar users",
      later(() => alike(id)),
    ),
  ];
  return h("div.columns.profile", card("History", history), h("div.page", recommended, more));
}

async function again(id) {
  const nothing = "They have nothing to buy again.";
  const { source, content } = await ranking(path`users/${id}/again`, { m: DUE }, { name: "again", nothing });
  return source === "again" ? content : muted(nothing);
}

async function alike(id) {
  const { users } = await get(path`users/${id}/similar`, { m: 8 });
  return users.length ? userChips(users) : muted("The model knows nobody like them.");
}

/** Newest first, with each day named once. */
function timeline(id) {
  let latest;
  async function next(cursor) {
    const { feedback = [], next_cursor } = (await find(path`users/${id}`, { limit: EVENTS, cursor })) ?? {};
    const entries = feedback.map((row) => {
      const before = latest;
      latest = row.timestamp ? day(row.timestamp) : "No date";
      return h("li", latest !== before && h("h3", latest), event(row));
    });
    return [entries, next_cursor];
  }
  return paged("history", "ol.timeline", next, muted("No feedback has come from this user."));
}

function event(row) {
  const details = [
    row.timestamp && !dateOnly(row.timestamp) && clock(row.timestamp),
    row.order_id && `order ${row.order_id}`,
    row.quantity !== null && row.quantity !== 1 && `quantity ${number(row.quantity)}`,
    row.value !== null && `value ${decimal(row.value)}`,
    row.weight !== null && `weight ${number(row.weight)}`,
    row.recommendation_id && "from a list",
  ];
  const rated = row.rating !== null;
  const tone = Object.hasOwn(TONES, row.kind) ? TONES[row.kind] : "neutral";
  return h(
    `div.event.${tone}`,
    h("div", itemLink(row), h("small", details.filter(Boolean).join(" · "))),
    !(rated && row.kind === "like") && badge(label(row.kind), tone), // the default kind would misname a low rating
    rated && badge(`★ ${number(row.rating)}`),
  );
}
