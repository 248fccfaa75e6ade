import { card, empty, heading } from "./dom.js";
import { field, input, lookup, submit } from "./forms.js";
import { ranking } from "./items.js";

export default async function ({ q, user_id }) {
  const title = heading("Search", "Find items by id, by words, or by what their text means.");
  const fields = [
    field("Words", input("q", q, { type: "search", required: true })),
    field("For user", input("user_id", user_id, { placeholder: "Anyone" })),
    submit("Search"),
  ];
  const results = async (query) => card("Results", (await ranking("search", query)).content);
  const advice = empty(
    "Describe what you are after",
    "Add a user's id to lean the results towards their taste.",
  );
  return [
    title,
    await lookup("search", fields, results, q ? results({ q, user_id }) : Promise.resolve(advice)),
  ];
}
