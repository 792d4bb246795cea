// Says what is wrong with a field, right under it.

import { h } from "./dom.js";
import { Problem } from "./problem.js";
import { prose } from "./widgets.js";

/** Opens the folded parts around a control. @param {HTMLElement} control */
function unfold(control) {
  const part = control.parentElement?.closest("details");
  if (!part) return;
  part.open = true;
  unfold(part);
}

/** @param {HTMLElement} control */
const fieldOf = (control) => control.closest(".field, fieldset") ?? control;

/** The words by which the screen names a control. @param {HTMLInputElement} control */
export function labelOf(control) {
  const group = control.closest("fieldset");
  return group?.querySelector("legend")?.textContent ?? group?.ariaLabel ?? control.labels?.[0]?.textContent;
}

/** @param {HTMLElement} control @param {string} message */
export function markMistake(control, message) {
  if (control.ariaInvalid) return;
  const id = `${control.id || control.getAttribute("name")}-mistake`;
  unfold(control);
  fieldOf(control).append(h("p", { class: "mistake", role: "alert", id }, prose(message)));
  control.ariaInvalid = "true";
  control.setAttribute("aria-errormessage", id);
}

/** @param {Element} part */
export function clearMistakes(part) {
  for (const note of part.querySelectorAll(".mistake")) note.remove();
  for (const control of part.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-errormessage");
  }
}

/** @param {HTMLElement} control */
export function clearMistake(control) {
  clearMistakes(fieldOf(control));
}

/** A date or a time that is half filled in has no value, and so would pass for an empty one. @param {Element} form */
export function unfinishedControls(form) {
  const shown = [...form.querySelectorAll("input")].filter((input) => !input.closest("[hidden]"));
  const unfinished = shown.filter((input) => input.validity.badInput);
  return unfinished.map((input) => new Problem("Fill in all of it, or clear all of it.", { field: input.name }));
}

/**
 * Goes to a control, in the middle of the screen, where a phone's keyboard does not cover its note.
 * @param {HTMLElement} control
 */
export function reveal(control) {
  unfold(control);
  control.focus({ preventScroll: true });
  fieldOf(control).scrollIntoView({ block: "center" });
}
