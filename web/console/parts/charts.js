// Outcomes as a bar and as a ring. They are SVG because the policy forbids style attributes.

import { h, svg } from "../lib/dom.js";
import { number, percent, words } from "../lib/format.js";

/** @import { Stats } from "../lib/types.js" */

const OUTCOMES = /** @type {const} */ (["success", "failed", "cancelled", "pending"]);

/** @param {Stats} stats */
function shares(stats) {
  let end = 0;
  return OUTCOMES.filter((outcome) => stats[outcome] > 0).map((outcome) => {
    const size = (100 * stats[outcome]) / stats.total;
    end += size;
    return { outcome, start: end - size, size };
  });
}

/** @param {Stats} stats */
function description(stats) {
  return OUTCOMES.map((outcome) => `${number(stats[outcome])} ${outcome}`).join(", ");
}

/** @param {Stats} stats */
export function outcomeBar(stats) {
  return svg("svg", { class: "bar", role: "img", "aria-label": description(stats) },
    shares(stats).map(({ outcome, start, size }) =>
      svg("rect", { class: outcome, x: `${start}%`, width: `${size}%`, height: "100%" })));
}

/** @param {Stats} stats */
export function outcomeChart(stats) {
  const circle = { cx: 60, cy: 60, r: 52, pathLength: 100, transform: "rotate(-90 60 60)" };
  const ring = svg("svg", { class: "ring", viewBox: "0 0 120 120", role: "img", "aria-label": description(stats) },
    svg("circle", { ...circle, class: "pending" }),
    shares(stats).map(({ outcome, start, size }) =>
      svg("circle", { ...circle, class: outcome, "stroke-dasharray": `${size} 100`, "stroke-dashoffset": -start })),
    svg("text", { x: 60, y: 61 }, number(stats.total)),
    svg("text", { x: 60, y: 76, class: "caption" }, stats.total === 1 ? "recipient" : "recipients"));
  const figures = OUTCOMES.map((outcome) =>
    h("div", { "data-outcome": outcome },
      h("span", { class: "muted" }, h("i", { class: outcome }), words(outcome)),
      h("strong", {}, number(stats[outcome])),
      h("small", {}, percent(stats[outcome], stats.total))));
  return h("div", { class: "outcomes" }, ring, h("div", { class: "figures" }, figures));
}
