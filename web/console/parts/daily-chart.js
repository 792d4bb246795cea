// One figure as a bar for each day. Each figure has a chart of its own, so that none is told apart by colour alone.

import { h, svg } from "../lib/dom.js";
import { dayText } from "../lib/figures.js";
import { number, words } from "../lib/format.js";

/** @typedef {{ day: string, count: number }} Point */

/** The share of a day's width that its bar fills. */
const BAR_WIDTH = 0.8;
/** In percent of the chart, so that a small count can be told from none. */
const LOWEST_BAR = 1.5;

/** @param {Point[]} points @param {number} highest */
function bars(points, highest) {
  const step = 100 / points.length;
  return points.map(({ day, count }, index) => {
    if (count === 0) return null;
    const height = Math.max((100 * count) / highest, LOWEST_BAR);
    const left = step * (index + (1 - BAR_WIDTH) / 2);
    const place = { x: `${left}%`, y: `${100 - height}%`, width: `${step * BAR_WIDTH}%`, height: `${height}%` };
    return svg("rect", place, svg("title", {}, `${dayText(day)}: ${number(count)}`));
  });
}

/** @param {string} measure @param {Point[]} points Oldest first, with no day left out. */
export function dailyChart(measure, points) {
  const total = points.reduce((sum, { count }) => sum + count, 0);
  const peak = points.reduce((highest, point) => (point.count > highest.count ? point : highest));
  const first = dayText(points[0].day);
  const last = dayText(points[points.length - 1].day);
  const peakText = total > 0 ? `Highest: ${number(peak.count)} on ${dayText(peak.day)}` : "None on any day";
  const description = `${words(measure)} by day, from ${first} to ${last}. ${number(total)} in all. ${peakText}.`;
  return h("section", { class: "card daily", "aria-label": words(measure) },
    h("header", {}, h("h2", {}, words(measure)), h("strong", { class: "total" }, number(total))),
    h("small", {}, peakText),
    svg("svg", { class: measure, role: "img", "aria-label": description }, bars(points, peak.count)),
    h("div", { class: "axis", "aria-hidden": "true" }, h("small", {}, first), h("small", {}, last)));
}
