// Building elements. Strings only ever become text nodes or attribute values, never markup.

import { withQuery } from "./api.js";

/** h("a.button.primary", { href, onclick }, ...children). The attributes are optional. */
export const h = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");

function builder(namespace) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const element = document.createElementNS(namespace, tag);
    element.classList.add(...classes);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (name.startsWith("--")) element.style.setProperty(name, value);
      else if (present(value)) element.setAttribute(name, value === true ? "" : value);
    }
    return fill(element, children);
  };
}

const present = (value) => value !== null && value !== undefined && value !== false;

/** Replace an element's children. Arrays are flattened; null, undefined and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(present));
  return element;
}

export const address = (view, parameters) => withQuery(`#/${view}`, parameters);
export const link = (text, view, parameters) => h("a", { href: address(view, parameters) }, text);
export const linkButton = (text, view, parameters) =>
  h("a.button.primary", { href: address(view, parameters) }, text);
export const badge = (text, tone = "neutral") => h(`span.badge.${tone}`, text);
export const failure = (...message) => h("p.notice.bad", { role: "alert" }, message);
export const caution = (...message) => h("p.notice", message);
export const muted = (...text) => h("p.muted", text);
export const quoted = (text) => h("q", h("bdi", text));

/** Show a view, or show it afresh if we are there. */
export function go(view, parameters) {
  const before = location.href;
  location.hash = address(view, parameters);
  if (location.href === before) dispatchEvent(new Event("hashchange"));
}

export function heading(title, summary, ...actions) {
  const words = h("hgroup", h("h1", title), summary && h("p", summary));
  return h("div.card-head.title", words, actions.length > 0 && h("div.actions", actions));
}

export function chips(name, contents) {
  const entries = contents.map((content) => h("li", content));
  return h("ul.chips", { "aria-label": name }, entries);
}

/** `options` maps each value of the address's parameter to its text. */
export function tabs(view, parameter, options, chosen) {
  const links = Object.entries(options).map(([value, text]) =>
    h("a", { href: address(view, { [parameter]: value }), "aria-current": value === chosen && "true" }, text),
  );
  return h("div.tabs", links);
}

export function card(title, ...content) {
  return h("section.card", h("div.card-head", typeof title === "string" ? h("h2", title) : title), content);
}

/** What is missing, what to do about it, and where. */
export function empty(title, advice, action, view, parameters) {
  return h("div.empty", h("strong", title), muted(advice), action && linkButton(action, view, parameters));
}

export function facts(pairs) {
  return h(
    "dl.facts",
    Object.entries(pairs).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** `columns` maps each header to a function from a row to its cell. A header that ends in # is for numbers. */
export function table(columns, rows) {
  const headers = Object.keys(columns);
  const align = (header) => ({ class: header.endsWith("#") && "number" });
  const head = headers.map((header) => h("th", align(header), header.replace(/#$/, "")));
  const body = rows.map((row) =>
    h(
      "tr",
      headers.map((header) => h("td", align(header), columns[header](row))),
    ),
  );
  return h("div.table", h("table", h("thead", h("tr", head)), h("tbody", body)));
}
