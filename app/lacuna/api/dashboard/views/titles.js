import { ask, readiness } from "../api.js";
import { card, h, heading } from "../dom.js";
import { decimal } from "../format.js";
import { checkbox, field, form, input, keepTyped, select, submit } from "../forms.js";
import { untrained } from "../models.js";
import { lines } from "../options.js";

/** What a title can be made from: the choice's wording, and the label of its text. */
const SUBJECTS = {
  description: ["A draft", "Description"],
  item_id: ["An item", "Item id"],
  item_ids: ["A shelf of items", "Item ids, one on each line"],
  user_id: ["A user's taste", "User id"],
};

export default async function (parameters) {
  const title = heading("Titles", "Suggestions in your catalogue's own style. Nothing is saved.");
  if (!(await readiness()).recommender) return [title, untrained("recommender")];
  const forms = h(
    "div.columns.uneven",
    card("Generate", generating(parameters)),
    card("Fill in the blanks", filling()),
  );
  keepTyped("titles", forms);
  return [title, forms];
}

function generating({ subject, about }) {
  const picker = select(
    "subject",
    Object.entries(SUBJECTS).map(([name, [wording]]) => [name, wording]),
    subject,
  );
  const text = h("div");

  function offer(value) {
    const control = picker.value.endsWith("_id")
      ? input("about", value, { required: true })
      : h("textarea", { name: "about", rows: 3, required: true }, value);
    text.replaceChildren(field(SUBJECTS[picker.value][1], control));
  }

  offer(about);
  picker.addEventListener("input", () => offer());
  const fields = [
    field("Title for", picker),
    text,
    h("div.actions", submit("Generate"), checkbox("sample", "Draw at random")),
  ];
  return form(fields, ({ subject, about, sample }) => {
    const drawn = sample && { sample: true, seed: Math.floor(Math.random() * 2 ** 32) };
    return candidates("titles/generate", {
      [subject]: subject === "item_ids" ? lines(about) : about,
      ...drawn,
    });
  });
}

function filling() {
  const title = input("title", "", { required: true, placeholder: "A Short History of _" });
  const fields = [
    field("Title with blanks", title, "Each _ that stands alone is a blank."),
    h("div.actions", submit("Fill")),
  ];
  return form(fields, (request) => candidates("titles/fill", request));
}

async function candidates(address, request) {
  const { titles } = await ask(address, request);
  const entries = titles.map(({ title, score }) =>
    h("li", h("div", h("bdi", title)), h("span.number.muted", { title: "Score" }, decimal(score))),
  );
  const scores = h("small", "The figure estimates the share of the suggested words that are right.");
  return entries.length
    ? h("div.stack", h("ol.list.ranked", entries), scores)
    : h("p.muted", "No title fits.");
}
