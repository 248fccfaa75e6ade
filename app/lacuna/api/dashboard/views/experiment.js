import { get, path, post, remove, tally } from "../api.js";
import { interval } from "../charts.js";
import { badge, card, empty, facts, failure, fill, go, h, heading, link, muted, quoted } from "../dom.js";
import { experimentBadges, METRICS } from "../experiments.js";
import { change, count, day, decimal, number, percent, precise } from "../format.js";
import { action, button, confirmed } from "../forms.js";
import { live } from "../loading.js";
import { optionSummary } from "../options.js";

export default async function ({ name = "" }) {
  const route = path`admin/experiments/${name}`;
  if (!Object.hasOwn((await get("admin/experiments")).experiments, name)) {
    const missing = empty(
      "There is no such experiment",
      "It may have been deleted.",
      "All experiments",
      "experiments",
    );
    return [heading(name), missing];
  }
  const refusal = h("div.output");
  const results = await live(
    () => tally(route),
    (result) => content(result, adopt),
  );

  async function adopt({ scenario, verdict }, variant) {
    const doubt = variant === verdict ? "" : " It has not been shown to be the best.";
    const consequence = `The experiment ends, and every user of ${scenario} gets this variant.${doubt}`;
    if (!(await confirmed(`Adopt ${variant}?`, consequence, "Adopt and end"))) return;
    fill(
      refusal,
      await post(`${route}/adopt`, { variant }).then(
        () => null,
        (error) => failure(error.message),
      ),
    );
    await results.refresh();
  }

  async function discard() {
    const consequence =
      "The scenario stays as it is. The results here are lost, and reports keep their rows.";
    if (!(await confirmed(`Delete ${name}?`, consequence, "Delete the experiment"))) return;
    await remove(route);
    go("experiments");
  }

  const summary = "Look as often as you like: the intervals allow for it.";
  return [heading(name, summary, action("button.button", "Delete", discard)), refusal, results];
}

function content(result, adopt) {
  const variants = Object.entries(result.variants);
  const bounds = variants.flatMap(([, { lift }]) => (lift ? [lift.low, lift.high ?? 2 * lift.estimate] : []));
  const reach = 1.1 * Math.max(...bounds.map(Math.abs), 0.05);
  const period = `${day(result.started_at)} to ${result.ended_at ? day(result.ended_at) : "today"}`;
  const [title, ...explanation] = conclusion(result);
  return [
    card(
      [h("h2.verdict", title), h("span.actions", experimentBadges(result.name, result))],
      explanation,
      h(
        "small",
        ["On ", link(h("bdi", result.scenario), "scenario", { name: result.scenario }), `, from ${period}. `],
        `Decided by ${METRICS[result.metric].toLowerCase()} for each user.`,
      ),
    ),
    h(
      "div.columns",
      variants.map(([name], at) => variantCard(result, name, at === 0, reach, adopt)),
    ),
  ];
}

function conclusion({ variants, verdict, adopted, split_mismatch, users_needed, detect }) {
  const users = Object.values(variants).reduce((sum, variant) => sum + variant.users, 0);
  const adoption = adopted && h("p", quoted(adopted), " was adopted, and the experiment has ended.");
  if (split_mismatch) {
    const why = "Users are not split as the shares say, perhaps because one variant's requests fail.";
    return ["These results cannot be trusted", failure(why), adoption];
  }
  if (verdict) {
    const evidence = h(
      "p",
      `It beats every other variant with 95% confidence, among ${count(users, "user")}.`,
    );
    return [[quoted(verdict), " wins"], evidence, adoption];
  }
  if (adopted) return ["No winner was found", adoption];
  if (!users)
    return ["Waiting for users", muted("A user joins when your site asks for this scenario with their id.")];
  if (users_needed === null) {
    return [
      "No winner yet",
      muted(`${count(users, "user")} so far, with too few clicks and purchases to compare.`),
    ];
  }
  if (!users_needed) {
    return [
      "No winner",
      muted(`With ${count(users, "user")}, any lift is probably less than ${percent(detect)}.`),
    ];
  }
  const needed = `${count(users, "user")} so far. About ${number(users_needed)} more would find a lift of ${percent(detect)}.`;
  const progress = h("progress", { value: users / (users + users_needed), "aria-label": "Users so far" });
  return ["No winner yet", muted(needed), h("div.actions", progress)];
}

function variantCard(result, name, control, reach, adopt) {
  const { share, options, users, per_user, lift } = result.variants[name];
  const badges = [
    control && badge("Control"),
    name === result.verdict && badge("Winner", "good"),
    name === result.adopted && badge("Adopted", "good"),
  ];
  const end = !result.ended_at && button(["Adopt ", h("bdi", name)], () => adopt(result, name));
  if (end && name === result.verdict) end.classList.add("primary");
  return card(
    [h("h2", h("bdi", name)), h("span.actions", badges)],
    h(
      "div.lift",
      lift
        ? liftOf(lift, reach)
        : muted(control ? "The others are measured against this one." : "No lift to show yet."),
    ),
    facts({
      Users: `${number(users)} (a share of ${percent(share)})`,
      "Lists per user": precise(per_user.lists),
      "Clicks per user": precise(per_user.clicks),
      "Conversions per user": precise(per_user.conversions),
      "Value per user": decimal(per_user.value),
    }),
    optionSummary(options, "The scenario's own options."),
    end && h("div.actions.last", end),
  );
}

function liftOf({ estimate, low, high }, reach) {
  const range = high === null ? `${change(low)} or more` : `${change(low)} to ${change(high)}`;
  const tone = low > 0 ? "good" : high !== null && high < 0 ? "bad" : "neutral";
  return h(
    `div.actions.${tone}`,
    h("strong.total", change(estimate)),
    interval(
      { estimate, low, high: high ?? reach },
      [-reach, reach],
      `Over the control; 95% interval: ${range}`,
    ),
  );
}
