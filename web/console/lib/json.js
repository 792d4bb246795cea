// JSON whose numbers keep their digits, which a double would round in a 64-bit id.

/** @type {(...all: any[]) => unknown} */
const keepDigits = (_name, value, context) =>
  typeof value === "number" && context ? /** @type {any} */ (JSON).rawJSON(context.source) : value;

/** Its numbers are fit only for `JSON.stringify`. @param {string} text */
export const parseExactly = (text) => JSON.parse(text, keepDigits);

/** @param {unknown} value */
export const indented = (value) => JSON.stringify(value, null, 2);

/** @type {(name: string, value: any) => unknown} */
function sortedWithoutNulls(_name, value) {
  if (value === null || typeof value !== "object" || Array.isArray(value)) return value;
  // An exact number is an object too.
  if (/** @type {any} */ (JSON).isRawJSON?.(value)) return value;
  const names = Object.keys(value).filter((name) => value[name] !== null).sort();
  return Object.fromEntries(names.map((name) => [name, value[name]]));
}

/** The order of members does not count, and a null counts as absent. @param {object} one @param {object} other */
export function isSameJson(one, other) {
  return JSON.stringify(one, sortedWithoutNulls) === JSON.stringify(other, sortedWithoutNulls);
}
