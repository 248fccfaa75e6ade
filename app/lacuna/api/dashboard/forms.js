// Fields, and forms and buttons that show their own progress and failures.

import { failure, fill, go, h } from "./dom.js";
import { kept, visit } from "./visit.js";

export function field(label, control, hint) {
  return h("div.field", h("label", h("span", label), control), hint && h("small", hint));
}

export function input(name, value, attributes) {
  return h("input", {
    name,
    value,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    ...attributes,
  });
}

/** It grows with its text. */
export const textarea = (name, value, attributes) =>
  h("textarea", { name, rows: 1, autocapitalize: "off", spellcheck: "false", ...attributes }, value);

/** `options` are [value, text] pairs. */
export function select(name, options, chosen) {
  return h(
    "select",
    { name },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

export function checkbox(name, label, checked = false) {
  return h("label.check", h("input", { type: "checkbox", name, value: "true", checked }), label);
}

/** Radio buttons. `options` maps each value to its [title, explanation]. */
export function choice(legend, name, options, chosen) {
  const radios = Object.entries(options).map(([value, [title, explanation]]) =>
    h(
      "label",
      h("input", { type: "radio", name, value, required: true, checked: value === chosen }),
      h("span", h("strong", title), h("small", explanation)),
    ),
  );
  return h("fieldset.choice", h("legend", legend), h("div.columns", radios));
}

export const submit = (text) => h("button.button.primary", text);
export const button = (text, onclick) => h("button.button", { type: "button", onclick }, text);

/** A form and, below it, whatever `answer(values)` last gave. */
export function form(fields, answer) {
  const output = h("div.output", { "aria-live": "polite" });
  const element = h("form", fields, output);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    working(element, output, () => answer(values(element)));
  });
  return element;
}

/** A form whose values go into the address, so that Back, reloading and sharing all work. */
export function lookup(view, ...fields) {
  const element = h("form.row", fields);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    go(view, values(element));
  });
  return element;
}

/** A form's values by name. Text is trimmed, since a pasted id often brings a space along. */
export function values(element) {
  const trimmed = (value) => (typeof value === "string" ? value.trim() : value);
  return Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, trimmed(value)]));
}

/** Bring back what was typed into `element` before Back or a reload. Returns a function that forgets it. */
export function keepTyped(name, element) {
  const controls = () => [...element.querySelectorAll("[name]")];
  const state = (control) => (control.type === "checkbox" ? "checked" : "value");
  let typed = false;
  element.addEventListener("input", () => (typed = true));
  const before = kept(name, () => typed && controls().map((control) => control[state(control)]));
  (before || []).forEach((value, at) => {
    const control = controls()[at]; // afresh, since one control may replace the next
    if (!control || control[state(control)] === value) return;
    control[state(control)] = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
  });
  return () => (typed = false);
}

/** A button that does something, and shows beside itself why it could not. */
export function action(selector, text, work) {
  const output = h("span.output");
  const control = h(selector, { type: "button", onclick: () => working(control, output, work) }, text);
  return [control, output];
}

/** A busy control ignores input but is not disabled, which would take the keyboard's focus from it. */
async function working(control, output, work) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    fill(output, await work());
  } catch (error) {
    fill(output, failure(error.message));
  } finally {
    control.ariaBusy = null;
  }
}

export function confirmed(question, consequence, yes, no = "Cancel") {
  const buttons = [h("button.button", no), h("button.button.primary", { value: "yes" }, yes)];
  const content = [h("h2", question), h("p", consequence), h("div.actions", buttons)];
  const dialog = h("dialog", { "aria-label": question }, h("form", { method: "dialog" }, content));
  document.body.append(dialog);
  dialog.showModal();
  visit().addEventListener("abort", () => dialog.close());
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
