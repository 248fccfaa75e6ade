import { session, signIn } from "../api.js";
import { failure, h } from "../dom.js";
import { field, form, input, submit } from "../forms.js";

const REFUSALS = {
  401: "That is not one of this server's keys.",
  403: "That key works, but it is not the admin key.",
};

export default async function () {
  const key = input("key", "", { type: "password", required: true, autocomplete: "current-password" });
  const hint = [
    "Run ",
    h("code", "lacuna keys"),
    " on the server to see it; the demo prints its own. Only this tab keeps it.",
  ];
  const attempt = ({ key }) =>
    signIn(key.trim().replace(/^LACUNA_ADMIN_KEY=/, "")).catch((error) =>
      failure(REFUSALS[error.status] ?? error.message),
    );
  return h(
    "section.card.sign-in",
    h("img", { src: "dashboard/icon.svg", alt: "", width: 32 }),
    h("h1", "Sign in"),
    session.keyRetired && h("p.notice", "The server no longer accepts the key that you signed in with."),
    form([field("Admin key", key, hint), submit("Sign in to Lacuna")], attempt),
  );
}
