// What the views of experiments share.

import { badge } from "./dom.js";

export const METRICS = {
  actions: "Clicks and conversions",
  clicks: "Clicks",
  conversions: "Conversions",
  value: "Value",
};

export function experimentBadges(name, { ended_at }) {
  return [
    /^simulated/i.test(name) && badge("Simulated", "warning"),
    ended_at ? badge("Ended") : badge("Running", "busy"),
  ];
}
