// The line at the top of every page that says what has just been done.
// It outlives a page, so the result of a slow change is shown even if the reader has moved on.

import { fill, h } from "./dom.js";

export const noticeElement = h("p", { class: "notice", role: "status" });

/** @param {string} text */
export function showNotice(text) {
  fill(noticeElement, text);
  noticeElement.scrollIntoView({ block: "nearest" });
}

export function clearNotice() {
  fill(noticeElement);
}
