// A filter as the segment builder has it: a list of conditions, of which all or any must hold.

import { Problem } from "./problem.js";
import { parseName, parseWhole } from "./typed.js";
import { MIXED, plainTypeOf, readList, readValue, showValue } from "./values.js";

/**
 * @typedef {{ name: string, test: string, type: string, value: string }} Condition Its parts are as they were typed.
 * @typedef {{ match: "all" | "any", conditions: Condition[] }} Segment
 */

/** @type {Record<string, string>} */
const TEST_LABELS = {
  $eq: "is",
  $ne: "is not",
  $in: "is one of",
  $nin: "is none of",
  $all: "has all of",
  $lt: "is below",
  $lte: "is at most",
  $gt: "is above",
  $gte: "is at least",
  before: "is over … days ago",
  within: "is under … days ago",
  sooner: "is under … days ahead",
  later: "is over … days ahead",
  set: "is set",
  unset: "is not set",
};

/** @type {Record<string, string>} */
const TIME_LABELS = { $lt: "is before", $lte: "is not after", $gt: "is after", $gte: "is on or after" };

/**
 * The tests that count days from the broadcast's start.
 * @type {Record<string, { operator: string, offset: string }>}
 */
const RELATIVE_TESTS = {
  before: { operator: "$lt", offset: "$ago" },
  within: { operator: "$gt", offset: "$ago" },
  sooner: { operator: "$lt", offset: "$ahead" },
  later: { operator: "$gt", offset: "$ahead" },
};

const EQUALITY = ["$eq", "$ne", "$in", "$nin"];
const ORDER = ["$lt", "$lte", "$gt", "$gte"];

/** The first of each is the usual one. @type {Record<string, string[]>} */
const TESTS_BY_TYPE = {
  text: EQUALITY,
  number: [...EQUALITY, ...ORDER],
  boolean: ["$eq", "$ne"],
  time: [...Object.keys(RELATIVE_TESTS), "$lt", "$gte"],
  version: [...EQUALITY, ...ORDER],
};

/** The tests that suit a type. @param {string} type @param {boolean} mayBeList */
export function testsFor(type, mayBeList) {
  const tests = TESTS_BY_TYPE[type] ?? EQUALITY;
  const ofLists = mayBeList && tests.includes("$in") ? ["$all"] : [];
  return [...tests, ...ofLists, "set", "unset"];
}

/** @param {string} test @param {string} type */
export const testLabel = (test, type) => (type === "time" && TIME_LABELS[test]) || TEST_LABELS[test];

/** What a test compares with. @param {string} test */
export function operandOf(test) {
  if (test === "set" || test === "unset") return "nothing";
  if (test in RELATIVE_TESTS) return "days";
  return ["$in", "$nin", "$all"].includes(test) ? "list" : "value";
}

/** @param {Condition} condition @returns {object} */
export function toQuery({ name, test, type, value }) {
  const operand = operandOf(test);
  if (operand === "nothing") return { [name]: { $exists: test === "set" } };
  if (!value.replaceAll(",", "").trim()) throw new Problem("Write a value, or remove the condition.");
  if (operand === "days") {
    const { operator, offset } = RELATIVE_TESTS[test];
    return { [name]: { [operator]: { [offset]: `${parseWhole(value.trim())}d` } } };
  }
  const read = operand === "list" ? readList(type, value) : readValue(type, parseName(value));
  return { [name]: test === "$eq" ? read : { [test]: read } };
}

/**
 * An exact number is an object too, so this goes by the JSON.
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
const isObject = (value) => JSON.stringify(value).startsWith("{");

/** @param {string} operator @param {unknown} operand */
function typeOfOperand(operator, operand) {
  if (typeof operand === "string" && ORDER.includes(operator)) {
    if (/^\d{4}-\d\d-\d\d/.test(operand)) return "time";
    if (/^\d+(\.\d+)*$/.test(operand)) return "version";
  }
  const type = plainTypeOf(operand);
  return type === MIXED ? "text" : type;
}

/** @param {string} name @param {string} operator @param {any} operand @returns {Condition} */
function nearestCondition(name, operator, operand) {
  if (operator === "$exists") return { name, test: operand ? "set" : "unset", type: "text", value: "" };
  if (!isObject(operand)) {
    return { name, test: operator, type: typeOfOperand(operator, operand), value: showValue([operand].flat()) };
  }
  const [[offset, duration]] = Object.entries(operand);
  const relative = Object.entries(RELATIVE_TESTS).find(([, one]) => one.operator === operator && one.offset === offset);
  return { name, test: relative?.[0] ?? "before", type: "time", value: `${parseInt(duration)}` };
}

/**
 * Gives null unless a row can hold the condition exactly.
 * @param {string} name
 * @param {string} operator
 * @param {any} operand
 */
function toCondition(name, operator, operand) {
  const condition = nearestCondition(name, operator, operand);
  const fitsFields = name === name.trim() && !/[\r\n]/.test(condition.value);
  const original = { [name]: operator === "$eq" ? operand : { [operator]: operand } };
  try {
    return fitsFields && JSON.stringify(toQuery(condition)) === JSON.stringify(original) ? condition : null;
  } catch {
    return null;
  }
}

/** @param {Record<string, any>} query @returns {(Condition | null)[]} */
function conditionsIn(query) {
  return Object.entries(query).flatMap(([name, given]) => {
    if (name === "$and") return given.flatMap(conditionsIn);
    if (name === "$or" || name === "$nor") return [null];
    const tests = isObject(given) ? given : { $eq: given };
    return Object.entries(tests).map(([operator, operand]) => toCondition(name, operator, operand));
  });
}

/**
 * Gives null for a filter that the builder cannot hold exactly.
 * @param {Record<string, any>} query
 * @returns {Segment | null}
 */
export function toSegment(query) {
  const isAny = Object.keys(query).join() === "$or";
  /** @type {(Condition | null)[][]} */
  const branches = isAny ? query.$or.map(conditionsIn) : [conditionsIn(query)];
  const conditions = branches.flat().filter((condition) => condition !== null);
  if (conditions.length < branches.flat().length) return null;
  if (isAny && conditions.length !== branches.length) return null;
  return { match: isAny ? "any" : "all", conditions };
}

/** Such as "plan is not pro". @param {Condition} condition */
export function conditionText({ name, test, type, value }) {
  const label = testLabel(test, type);
  const operand = operandOf(test);
  if (operand === "nothing") return `${name} ${label}`;
  return operand === "days" ? `${name} ${label.replace("…", value)}` : `${name} ${label} ${value}`;
}

/** @param {Record<string, any>} query */
export function filterText(query) {
  const segment = toSegment(query);
  if (!segment) return JSON.stringify(query);
  return segment.conditions.map(conditionText).join(segment.match === "any" ? " or " : " and ");
}
