import { find, get, path } from "./api.js";
import { badge, card, empty, h, heading, link } from "./dom.js";
import { count, day, number } from "./format.js";
import { field, input, lookup, submit } from "./forms.js";
import { itemLink, paged, ranking } from "./items.js";

const PAGE = 10;

export default async function ({ id }) {
  const fields = [field("User id", input("id", id, { required: true, maxlength: 256 })), submit("Look up")];
  return [
    heading("Users", "A user's history, beside what they are recommended and why."),
    await lookup("users", fields, profile, id ? profile({ id }) : suggestions()),
  ];
}

function userChips(users) {
  return h(
    "ul.chips",
    users.map(({ user_id }) => h("li", link(h("bdi", user_id), "users", { id: user_id }))),
  );
}

async function suggestions() {
  const { users } = await get("users", { limit: 24 });
  if (!users.length)
    return empty("No users yet", "A user is whoever has given feedback.", "Import feedback", "import");
  return card("Or pick one", userChips(users));
}

async function profile({ id }) {
  const [user, ready, { source, content }] = await Promise.all([
    find(path`users/${id}`),
    get("readyz"),
    ranking(path`users/${id}/recommendations`, { m: PAGE, explain: true }),
  ]);
  const personal = source === "personal";
  const alike = personal && (await get(path`users/${id}/similar`, { m: 8 })).users;
  const why = ready.recommender
    ? "The model knows nothing of this user's taste, so these are the popular items."
    : ["These are the popular items. ", link("Train the recommender", "training"), " to make them personal."];
  return h(
    "div.page",
    h(
      "div.columns.profile",
      user
        ? await history(user.feedback)
        : card("History", h("p.muted", "No feedback has come from this user.")),
      card(
        [h("h2", "Recommendations"), personal ? badge("Personal", "good") : badge("Popular")],
        !personal && h("p.muted", why),
        content,
      ),
    ),
    alike.length > 0 && card("Similar users", userChips(alike)),
  );
}

async function history(feedback) {
  const rest = [...feedback];
  const list = await paged("ul.list", () => [rest.splice(0, PAGE).map(event), rest.length > 0]);
  return card([h("h2", "History"), h("span.muted", count(feedback.length, "row"))], list);
}

function event(row) {
  const details = [
    row.title && row.item_id,
    row.weight !== null && `weight ${number(row.weight)}`,
    row.timestamp && day(row.timestamp),
  ];
  const rated = row.rating !== null;
  const kind = rated && row.kind === "like" ? null : row.kind; // the default kind, which would misname a low rating
  return h(
    "li",
    h("div", itemLink(row), h("small", details.filter(Boolean).join(" · "))),
    kind && badge(kind),
    rated && badge(`★ ${number(row.rating)}`),
  );
}
