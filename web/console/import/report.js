// What an import would do, or has done: its figures, each column's type, and the rows that were refused.

import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { typeName } from "../lib/values.js";
import { prose, table } from "../lib/widgets.js";
import { rowText } from "./refusals.js";

/** @import { ImportReport, RowProblem } from "../lib/types.js" */

const MOST_ROWS_SHOWN = 100;

/** @param {ImportReport} report */
export const rowsToStore = (report) => report.created + report.updated;

/** @param {ImportReport} report */
export function reportSentence({ created, updated, skipped, rejected }) {
  return `${number(created)} new, ${number(updated)} updated, `
    + `${number(skipped)} left alone and ${number(rejected)} refused.`;
}

/** @param {ImportReport} report */
function figures({ created, updated, skipped, rejected }) {
  const counts = { New: created, Updated: updated, "Left alone": skipped, Refused: rejected };
  return h("div", { class: "figures" }, Object.entries(counts).map(([label, count]) =>
    h("div", {}, h("span", { class: "muted" }, label), h("strong", {}, number(count)))));
}

/** @param {string} title @param {Node[]} content */
function part(title, ...content) {
  return h("section", { class: "stack tight", "aria-label": title }, h("h3", {}, title), content);
}

/** @param {ImportReport} report */
function columns({ types = {}, ignored }) {
  const typed = Object.entries(types).map(([column, type]) => [column, typeName(type)]);
  const unused = ignored.map((column) => [column, "Not imported"]);
  const rows = [...typed, ...unused];
  return rows.length > 0 && part("Columns", table(["Name", "Type"], rows));
}

/** @param {string} title @param {RowProblem[]} problems @param {number} total */
function rowProblems(title, problems, total) {
  if (problems.length === 0) return null;
  const shown = problems.slice(0, MOST_ROWS_SHOWN);
  const rows = shown.map((problem) => [
    `Line ${number(problem.line)}`,
    h("span", { class: "prose" }, prose(rowText(problem))),
  ]);
  const rest = total > shown.length ? `These are the first ${number(shown.length)}.` : "";
  return part(title, table(["Place", "Why"], rows), h("small", {}, rest));
}

/** @param {ImportReport} report */
export function reportDetails(report) {
  const revived = `This makes ${counted(report.revived, "dead subscription")} active again.`;
  return [
    figures(report),
    report.revived > 0 && h("p", { class: "caution" }, revived),
    columns(report),
    rowProblems("Refused rows", report.errors, report.rejected),
    rowProblems("Warnings", report.warnings, report.warnings.length),
  ];
}
