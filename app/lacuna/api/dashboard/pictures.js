// Items' pictures. The page's security policy loads them only from the sites that the operator has allowed.

import { h } from "./dom.js";
import settings from "./settings.js";

const NAMES = /image|img|photo|picture|thumb|cover|poster/i;
const FILES = /\.(avif|gif|jpe?g|png|svg|webp)$/i;

/** The addresses in the attributes that look like pictures'. A cell may hold several, with commas between. */
export function pictureAddresses({ attributes }) {
  return Object.entries(attributes ?? {}).flatMap(([name, value]) => {
    const [first] = [value].flat();
    const url =
      typeof first === "string" && /^https?:/i.test(first) && URL.parse(first.split(/,\s*(?=http)/)[0]);
    return url && (NAMES.test(name) || FILES.test(url.pathname)) ? url : [];
  });
}

export const allowed = (url) =>
  settings.imageOrigins.some((origin) => origin === "*" || origin === url.origin);

/** The item's picture, over a tile that stands in for it. */
export function picture(item) {
  const url = pictureAddresses(item).find(allowed);
  const name = item.title || item.item_id;
  const hue = [...item.item_id].reduce((sum, letter) => (sum * 47 + letter.codePointAt(0) * 29) % 360, 0);
  const initial = [...name.replace(/^(an?|the) /i, "")][0];
  const onerror = ({ target }) => target.remove();
  return h(
    "span.picture",
    { "--hue": hue, "data-initial": initial, "aria-hidden": "true" },
    url && h("img", { referrerpolicy: "no-referrer", loading: "lazy", alt: "", onerror, src: url }),
  );
}
