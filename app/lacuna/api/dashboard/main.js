// Shows the view that the address names. A view is an async function from its parameters to its content.

import { session, signedIn, signOut } from "./api.js";
import { empty, fill, heading } from "./dom.js";
import { failed, settled } from "./loading.js";
import settings from "./settings.js";
import experiment from "./views/experiment.js";
import experiments from "./views/experiments.js";
import importing from "./views/import.js";
import imputation from "./views/imputation.js";
import item from "./views/item.js";
import items from "./views/items.js";
import newExperiment from "./views/new-experiment.js";
import overview from "./views/overview.js";
import reports from "./views/reports.js";
import scenario from "./views/scenario.js";
import scenarios from "./views/scenarios.js";
import search from "./views/search.js";
import signIn from "./views/sign-in.js";
import titles from "./views/titles.js";
import training from "./views/training.js";
import users from "./views/users.js";
import versions from "./views/versions.js";
import { beginVisit, forgetVisits, kept } from "./visit.js";

const VIEWS = {
  "": overview,
  scenarios,
  scenario,
  reports,
  experiments,
  experiment,
  "new-experiment": newExperiment,
  items,
  item,
  users,
  search,
  import: importing,
  training,
  versions,
  imputation,
  titles,
};
const PARENTS = {
  scenario: "scenarios",
  experiment: "experiments",
  "new-experiment": "experiments",
  item: "items",
};

const main = document.querySelector("main");

async function show() {
  const signal = beginVisit();
  const [, name = "", query] = location.hash.match(/^#\/([^?]*)\??(.*)/) ?? [];
  const view = !signedIn() ? signIn : Object.hasOwn(VIEWS, name) ? VIEWS[name] : missing;
  document.querySelector("header").hidden = !signedIn();
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#/${PARENTS[name] ?? name}` ? "page" : null;
    if (tab.ariaCurrent) tab.closest("nav").scrollLeft = tab.offsetLeft - innerWidth / 3;
  }

  main.ariaBusy = "true";
  const content = await view(Object.fromEntries(new URLSearchParams(query))).catch(broken);
  if (signal.aborted) return;
  const typing = document.activeElement.name; // a look-up's field keeps the focus
  fill(main, content).ariaBusy = null;
  document.title = `${main.querySelector("h1").textContent} · Lacuna`;
  const field = main.querySelector("[type=password]") ?? (typing && document.getElementsByName(typing)[0]);
  (field || main).focus({ preventScroll: true });
  scrollTo(0, 0);

  const scrolled = kept("scroll", () => scrollY);
  await settled();
  if (scrolled && !signal.aborted) scrollTo(0, scrolled);
}

async function missing() {
  return [
    heading("Not found"),
    empty("There is no such page", "The address may be mistyped.", "Go to the overview", ""),
  ];
}

const broken = (error) => [heading("This page did not load"), failed(error, show)];

document.querySelector("#simulated").hidden = !settings.simulated;
document.querySelector("#sign-out").addEventListener("click", () => {
  forgetVisits();
  signOut();
});
session.addEventListener("change", show);
addEventListener("hashchange", show);
// A link to where we are fires no hashchange, but should still refresh the view.
addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && show());
show();
