// Shows the view that the address names. A view is an async function from its parameters to its content.

import { session, signedIn, signOut } from "./api.js";
import { empty, failure, fill, h, heading } from "./dom.js";
import importing from "./view-import.js";
import imputation from "./view-imputation.js";
import item from "./view-item.js";
import overview from "./view-overview.js";
import search from "./view-search.js";
import signIn from "./view-sign-in.js";
import titles from "./view-titles.js";
import training from "./view-training.js";
import users from "./view-users.js";
import versions from "./view-versions.js";
import { beginVisit } from "./visit.js";

const VIEWS = {
  "": overview,
  import: importing,
  training,
  versions,
  users,
  search,
  item,
  imputation,
  titles,
};

const main = document.querySelector("main");

async function show() {
  const current = beginVisit();
  const [, name = "", query] = location.hash.match(/^#\/([^?]*)\??(.*)/) ?? [];
  const view = !signedIn() ? signIn : Object.hasOwn(VIEWS, name) ? VIEWS[name] : missing;
  document.querySelector("header").hidden = !signedIn();
  for (const tab of document.querySelectorAll("nav a"))
    tab.ariaCurrent = tab.hash === `#/${name}` ? "page" : null;

  main.ariaBusy = "true";
  const content = await view(Object.fromEntries(new URLSearchParams(query))).catch(broken);
  if (!current()) return;
  fill(main, content).ariaBusy = null;
  document.title = `${main.querySelector("h1").textContent} · Lacuna`;
  (main.querySelector("[type=password]") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function missing() {
  return [
    heading("Not found"),
    empty("There is no such page", "The address may be mistyped.", "Go to the overview", ""),
  ];
}

function broken(error) {
  const again = h("button.button", { onclick: show }, "Try again");
  return [heading("This page did not load"), failure(error.message), h("div.actions", again)];
}

document.querySelector("#sign-out").addEventListener("click", () => signOut());
session.addEventListener("change", show);
addEventListener("hashchange", show);
// A link to where we are fires no hashchange, but should still refresh the view.
addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && show());
show();
