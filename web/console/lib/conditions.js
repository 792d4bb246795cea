// A filter as the segment builder has it: a list of conditions, of which all or any must hold.

import { Problem } from "./problem.js";
import { parseName, parseWhole } from "./typed.js";
import { plainTypeOf, readList, readValue, showValue } from "./values.js";

/**
 * @typedef {{ name: string, test: string, type: string, value: string }} Condition As typed.
 * @typedef {{ match: "all" | "any", conditions: Condition[] }} Segment
 */

/** @type {Record<string, string>} */
export const TESTS = {
  $eq: "is", $ne: "is not", $in: "is one of", $nin: "is none of", $all: "has all of",
  $lt: "is below", $lte: "is at most", $gt: "is above", $gte: "is at least",
  before: "is over … days ago", within: "is under … days ago", set: "is set", unset: "is not set",
};

/** The subscription's own members. */
export const OWN = { $topics: "Topics", $locale: "Locale", $timezone: "Time zone", $registered_at: "Registered" };

/** What a test compares with. @param {string} test */
export function operandOf(test) {
  if (["set", "unset"].includes(test)) return "nothing";
  if (["before", "within"].includes(test)) return "days";
  return ["$in", "$nin", "$all"].includes(test) ? "list" : "value";
}

/** @param {Condition} condition @returns {object} */
export function toQuery({ name, test, type, value }) {
  const operand = operandOf(test);
  if (operand === "nothing") return { [name]: { $exists: test === "set" } };
  if (!value.replaceAll(",", "").trim()) throw new Problem("Write a value, or remove the condition.");
  if (operand === "days") {
    return { [name]: { [test === "before" ? "$lt" : "$gt"]: { $ago: `${parseWhole(value.trim())}d` } } };
  }
  const read = operand === "list" ? readList(type, value) : readValue(type, parseName(value));
  return { [name]: test === "$eq" ? read : { [test]: read } };
}

/** @param {unknown} value @returns {value is Record<string, any>} */
const isObject = (value) => JSON.stringify(value).startsWith("{");

/** @param {string} name @param {string} operator @param {any} operand @returns {Condition | null} */
function toCondition(name, operator, operand) {
  const condition = { name, test: operator, type: plainTypeOf(operand), value: showValue([operand].flat()) };
  if (operator === "$exists") Object.assign(condition, { test: operand ? "set" : "unset", value: "" });
  if (isObject(operand)) {
    Object.assign(condition, { test: operator === "$lt" ? "before" : "within", value: `${parseInt(operand.$ago)}` });
  }
  try {
    const original = { [name]: operator === "$eq" ? operand : { [operator]: operand } };
    const isSame = JSON.stringify(toQuery(condition)) === JSON.stringify(original);
    return isSame && !/^\s|\s$/.test(name) && !/[\r\n]/.test(condition.value) ? condition : null;
  } catch {
    return null;
  }
}

/** @param {Record<string, any>} query @returns {(Condition | null)[]} */
function conditionsIn(query) {
  return Object.entries(query).flatMap(([name, given]) => {
    if (name === "$and") return given.flatMap(conditionsIn);
    if (name === "$or" || name === "$nor") return [null];
    return Object.entries(isObject(given) ? given : { $eq: given }).map((test) => toCondition(name, ...test));
  });
}

/**
 * Null for a filter that the builder cannot hold exactly.
 * @param {Record<string, any>} query
 * @returns {Segment | null}
 */
export function toSegment(query) {
  const isAny = Object.keys(query).join() === "$or";
  /** @type {(Condition | null)[][]} */
  const branches = isAny ? query.$or.map(conditionsIn) : [conditionsIn(query)];
  const conditions = branches.flat().filter((condition) => condition !== null);
  const isWhole = conditions.length === branches.flat().length && (!isAny || conditions.length === branches.length);
  return isWhole ? { match: isAny ? "any" : "all", conditions } : null;
}

/** @param {Record<string, any>} query */
export function filterText(query) {
  const segment = toSegment(query);
  const words = (/** @type {Condition} */ { name, test, value }) =>
    `${name} ${operandOf(test) === "days" ? TESTS[test].replace("…", value) : `${TESTS[test]} ${value}`.trim()}`;
  return segment?.conditions.map(words).join(segment.match === "any" ? " or " : " and ") ?? JSON.stringify(query);
}
