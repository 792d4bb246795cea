// JSON whose numbers keep their digits, which a double would round in a 64-bit id.

/** @type {(...all: any[]) => unknown} */
const keepDigits = (_name, value, context) =>
  typeof value === "number" && context ? /** @type {any} */ (JSON).rawJSON(context.source) : value;

/** Its numbers are fit only for `JSON.stringify`. @param {string} text */
export const parseExactly = (text) => JSON.parse(text, keepDigits);

/** @param {unknown} value */
export const indented = (value) => JSON.stringify(value, null, 2);
