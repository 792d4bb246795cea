import { fill, h } from "../lib/dom.js";
import { preview } from "../parts/preview.js";

/** @import { Reading } from "./reading.js" */

/**
 * Draws the main preview, and those beside each language and variant.
 * @param {HTMLFormElement} form
 * @param {HTMLElement} screen The place of the main one.
 * @param {Reading} reading
 */
export function drawPreviews(form, screen, reading) {
  const isActivity = Boolean(reading.message.live_activity);
  const otherwise = isActivity ? "Your app draws the activity. There is no alert." : "Your notification appears here.";
  fill(screen, preview(reading.firstContent, otherwise));
  for (const [row, { heading, content }] of reading.previews) {
    const place = /** @type {Element} */ (form.querySelector(`[data-preview="${row}"]`));
    fill(place, h("h3", {}, heading), preview(content));
  }
}
