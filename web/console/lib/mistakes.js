// Says what is wrong with a field, right under it.

import { h } from "./dom.js";
import { prose } from "./widgets.js";

/** @param {HTMLElement} control */
function unfold(control) {
  for (let part = control.closest("details"); part; part = part.parentElement?.closest("details") ?? null) {
    part.open = true;
  }
}

/** @param {HTMLElement} control */
const fieldOf = (control) => control.closest(".field, fieldset") ?? control;

/** @param {HTMLElement} control @param {string} message */
export function markMistake(control, message) {
  if (control.ariaInvalid) return;
  const note = h("p", { class: "mistake", role: "alert", id: `${control.id || control.getAttribute("name")}-mistake` });
  note.append(...prose(message));
  unfold(control);
  fieldOf(control).append(note);
  control.ariaInvalid = "true";
  control.setAttribute("aria-errormessage", note.id);
}

/** @param {Element} part */
export function clearMistakes(part) {
  for (const note of part.querySelectorAll(".mistake")) note.remove();
  for (const control of part.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-errormessage");
  }
}

/** Takes a mistake's note away once its field is edited. @param {HTMLFormElement} form */
export function clearMistakesOnInput(form) {
  form.addEventListener("input", ({ target }) => clearMistakes(fieldOf(/** @type {HTMLElement} */ (target))));
}

/** In the middle of the screen, where a phone's keyboard does not cover the note. @param {HTMLElement} control */
export function reveal(control) {
  unfold(control);
  control.focus({ preventScroll: true });
  fieldOf(control).scrollIntoView({ block: "center" });
}
