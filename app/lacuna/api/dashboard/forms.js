// Fields, and forms and buttons that show their own progress and failures.

import { address, failure, fill, h } from "./dom.js";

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
  if (!Object.hasOwn(options, chosen)) [chosen] = Object.keys(options);
  const radios = Object.entries(options).map(([value, [title, explanation]]) =>
    h(
      "label",
      h("input", { type: "radio", name, value, checked: value === chosen }),
      h("span", h("strong", title), h("small", explanation)),
    ),
  );
  return h("fieldset.choice", h("legend", legend), h("div.columns", radios));
}

export const submit = (text) => h("button.button.primary", text);

/** A form and, below it, whatever `answer(values, formData)` last gave. */
export function form(fields, answer) {
  const output = h("div.output", { "aria-live": "polite" });
  const element = h("form", fields, output);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const data = new FormData(element);
    working(element, output, () => answer(Object.fromEntries(data), data));
  });
  return element;
}

/**
 * A form whose values are kept in the address, so that Back, reloading and sharing all work.
 * `initial` is a promise of what it shows until it is submitted.
 */
export async function lookup(view, fields, answer, initial) {
  const element = form(h("div.row", fields), async function latest(values) {
    if (location.hash !== address(view, values)) history.pushState(null, "", address(view, values));
    asked = values;
    const content = await answer(values).catch((error) => failure(error.message));
    return asked === values ? content : latest(asked);
  });
  // A busy form ignores input. This one remembers it, so that an answer never shows under another question.
  let asked;
  element.addEventListener("submit", () => (asked = Object.fromEntries(new FormData(element))), true);
  fill(element.lastChild, await initial.catch((error) => failure(error.message)));
  return element;
}

/** A button that does something, and shows beside itself why it could not. */
export function action(selector, text, work) {
  const output = h("span.output");
  const button = h(selector, { type: "button", onclick: () => working(button, output, work) }, text);
  return [button, output];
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
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
