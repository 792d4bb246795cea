// Says why a file or a row was refused, and which of the form's fields mends it.

import { Problem } from "../lib/problem.js";
import { plainDetail, plainly } from "../lib/wording.js";

/** @import { RowProblem } from "../lib/types.js" */

const WRONG_ENCODING = "The text is not in this encoding. Choose the file's own, or save the file as UTF-8.";

/** @type {Record<string, string>} */
const ROW_WORDS = {
  invalid_json: "The row is not valid JSON. Check its quotes, commas and braces.",
  address_required: "The row has no token or endpoint.",
  keys_required: "A browser's endpoint needs its two keys, in the columns `p256dh` and `auth`.",
  channel_required: "The row does not tell its token's channel. Choose one under “Tokens' channel”.",
  unknown_encoding: "The text is not in the chosen encoding. Choose another under “How to read the file”.",
};

/** @param {RowProblem} problem */
export function rowText({ code, detail }) {
  return missingColumn(detail)?.message ?? ROW_WORDS[code] ?? plainDetail(detail);
}

/** The service found no column for the user or the address, and lists those that it did find. @param {string} detail */
function missingColumn(detail) {
  const [, part, found] = /has no (user|address) .*?It has (.*); say which/s.exec(detail) ?? [];
  if (!part) return null;
  const what = part === "user" ? "the user's id" : "the token or endpoint";
  return new Problem(`Name the column that holds ${what}. The file has ${found}.`, { field: `${part}_column` });
}

/** @param {Problem} problem */
const isAboutDateOrder = ({ code, message }) => code === "ambiguous_column" && message.includes("`date_order`");

/** Whether declaring an attribute's type is what settles it. @param {Problem} problem */
export function needsDeclaration(problem) {
  const isDeclarable = problem.code === "ambiguous_column" && problem.message.includes("declare its type");
  return isDeclarable && !isAboutDateOrder(problem);
}

/**
 * @param {Problem} problem The refusal of a whole file.
 * @returns {Problem} The same in plain words. Its `field` is a control's name.
 */
export function fileRefusal(problem) {
  const { code, field, message } = problem;
  if (!code) return problem;
  if (isAboutDateOrder(problem)) {
    return new Problem(`The dates in the column “${field}” could have the day or the month first. Choose which.`, {
      field: "date_order",
    });
  }
  if (code === "channel_required") {
    return new Problem("The file does not tell which channel its tokens are on. Choose one.", { field: "channel" });
  }
  if (code === "unknown_encoding") return new Problem(WRONG_ENCODING, { field: "encoding" });
  if (code === "unknown_vapid_key") {
    return new Problem("The app's settings do not have this key.", { field: "vapid_key" });
  }
  if (field === "map") {
    return new Problem("The file lacks a column that you named under “How to read the file”.", { field: "file" });
  }
  return missingColumn(message) ?? new Problem(plainly(problem), { field: "file" });
}
