import { get, readiness } from "../api.js";
import { card, caution, empty, h, heading, link } from "../dom.js";
import { field, input, lookup, submit } from "../forms.js";
import { ranking, unknownUser } from "../lists.js";
import { later } from "../loading.js";

export default async function ({ q, user_id }) {
  const fields = [
    field("Words", input("q", q, { type: "search", required: true })),
    field("For user", input("user_id", user_id, { placeholder: "Anyone" })),
    submit("Search"),
  ];
  const advice = empty(
    "Describe what you are after",
    "Add a user's id to lean the results towards their taste.",
  );
  return [
    heading("Search", "Find items as your shoppers would."),
    lookup("search", fields),
    later(abilities),
    q ? later(() => results(q, user_id)) : advice,
  ];
}

async function abilities() {
  const { recommender } = await readiness();
  if (!recommender) {
    return caution(
      "Search matches ids and words only. To search by meaning, ",
      link("train the recommender", "training"),
      ".",
    );
  }
  const { encoder, config } = (await get(`admin/models/${recommender}`)).summary;
  const name = encoder?.name ?? config.encoder; // a version of the first format only names it
  if (name) return h("small", "It matches ids, words and meaning, which it reads with ", h("bdi", name), ".");
  return caution(
    h("strong", "Search by meaning is off. "),
    `Version ${recommender} has no text encoder, so it knows only your catalogue's own words: “stars” will not find `,
    [
      "“galaxies”. Train again where the encoder can be downloaded, or name one in ",
      h("code", "LACUNA_ENCODER"),
      ".",
    ],
  );
}

async function results(q, user_id) {
  const [unknown, { content }] = await Promise.all([
    unknownUser(user_id),
    ranking("search", { q, user_id }, { name: "results", nothing: "No item matches." }),
  ]);
  return [unknown, card("Results", content)];
}
