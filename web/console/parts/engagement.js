// What devices have reported: a funnel, and the variants side by side.

import { compare, interval, rate } from "../lib/confidence.js";
import { h, svg } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { card, table } from "../lib/widgets.js";

/** @import { Broadcast } from "../lib/types.js" */
/** @import { Count } from "../lib/confidence.js" */

/** From 0 to 1. @param {number} from @param {number} to */
const span = (from, to) => svg("svg", { class: "bar share", "aria-hidden": "true" },
  svg("rect", { x: `${100 * from}%`, width: `${100 * (to - from)}%`, height: "100%" }));

/** @param {number} share */
const rounded = (share) => `${number(Math.round(1000 * share) / 10)}%`;

/** @param {Broadcast} broadcast */
export function funnelCard({ stats, engagement }) {
  if (!engagement) return null;
  const sent = Math.max(stats.success, engagement.received);
  const steps = Object.entries({ Sent: stats.success, Received: engagement.received, Clicked: engagement.clicked });
  return card("Engagement",
    h("div", { class: "funnel" }, steps.flatMap(([step, count]) => [
      h("span", { class: "muted" }, step),
      span(0, sent && count / sent),
      h("strong", { "data-step": step }, number(count)),
      h("small", {}, percent(count, sent)),
    ])),
    h("small", {}, "Browsers with the kit report by themselves, and apps only if you have added that."));
}

/** @param {string[]} names @param {Count[]} counts */
function verdict(names, counts) {
  if (counts.every(({ hits }) => hits === 0)) return "Nobody has clicked yet.";
  const { best, close } = compare(counts);
  const quoted = (/** @type {number} */ at) => `“${names[at]}”`;
  if (close.length === 0) return `${quoted(best)} has the highest click rate, by more than chance would explain.`;
  return `The difference between ${new Intl.ListFormat("en").format([best, ...close].map(quoted))} could be chance.`;
}

/** @param {Broadcast} broadcast */
export function variantsCard({ variants, variant_stats: byName, track }) {
  if (!variants || !byName) return null;
  const names = variants.map(({ name }) => name);
  const counts = names.map((name) => ({ hits: byName[name].engagement?.clicked ?? 0, trials: byName[name].stats.success }));
  const widest = Math.max(...counts.map((count) => interval(count)[1]));
  const rows = variants.map(({ name, notification }, at) => {
    const [{ stats, engagement }, [low, high]] = [byName[name], interval(counts[at])];
    const cells = [
      [h("strong", { class: "value" }, name), h("small", { class: "value" }, notification?.title)],
      number(stats.success),
    ];
    if (!engagement) return [...cells, number(stats.failed)];
    const range = [span(low / widest, high / widest), h("small", {}, `${rounded(low)} to ${rounded(high)}`)];
    return [...cells, number(engagement.received), number(engagement.clicked), rounded(rate(counts[at])), range];
  });
  return card("Variants",
    table(["Variant", "#Sent", ...(track ? ["#Received", "#Clicked", "#Click rate", "95% interval"] : ["#Failed"])], rows),
    h("p", { role: "status", class: "value" },
      track ? verdict(names, counts) : "It is not tracked, so there are no clicks to compare."));
}
