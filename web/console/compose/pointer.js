import { clearMistakes, markMistake, reveal } from "../lib/mistakes.js";
import { Problem, plainly } from "../lib/problem.js";
import { isOfAudience } from "./members.js";

/** @import { Draft } from "./draft.js" */

/** Finds the field that a problem or a warning is about. */
export class Pointer {
  #form;
  #draft;

  /** @param {HTMLFormElement} form @param {Draft} draft */
  constructor(form, draft) {
    this.#form = form;
    this.#draft = draft;
  }

  #controls() {
    const named = /** @type {HTMLInputElement[]} */ ([...this.#form.querySelectorAll("[name]")]);
    return named.filter((control) => !control.closest("[hidden]"));
  }

  /** @param {string | null | undefined} member */
  #controlOf(member) {
    if (!member) return undefined;
    const [field, controls] = [this.#draft.fieldOf(member), this.#controls()];
    return controls.find(({ name }) => `${field}.`.startsWith(`${name}.`))
      ?? controls.find(({ name }) => name === `${field}.title`)
      ?? controls.find(({ name }) => name.startsWith(`${field}.`));
  }

  /** @param {Problem} problem */
  #culprit({ code, field }) {
    if (code !== "message_too_large") return this.#controlOf(field);
    const part = field ? `${this.#draft.fieldOf(field)}.` : "";
    const suspects = this.#controls().filter(({ name }) => name.startsWith(part) && !isOfAudience(name));
    return suspects.sort((one, other) => other.value.length - one.value.length)[0];
  }

  /** Puts fields' labels in place of the API's names for them. @param {string} text */
  labelled(text) {
    return text.replace(/`([^`]+)`/g, (quoted, member) => {
      const field = this.#draft.fieldOf(member);
      const control = this.#controls().find(({ name }) => name === field || name.endsWith(`.${field}`));
      const label = (control?.closest("fieldset")?.querySelector("legend") ?? control?.labels?.[0])?.textContent;
      return label ? `“${label}”` : quoted;
    });
  }

  /** A date or a time that is half filled in has no value, and so would pass for an empty one. */
  unfinished() {
    const detail = "Fill in all of it, or clear all of it.";
    const controls = this.#controls().filter(({ validity }) => validity.badInput);
    return controls.map(({ name }) => new Problem(detail, { field: name }));
  }

  /** Marks their fields and goes to the first. False if none has a field. @param {Problem[]} problems */
  mark(problems) {
    clearMistakes(this.#form);
    for (const problem of problems) {
      const control = this.#culprit(problem);
      if (control) markMistake(control, this.labelled(plainly(problem)));
    }
    const first = this.#controls().find((control) => control.ariaInvalid);
    if (first) reveal(first);
    return Boolean(first);
  }

  /** @param {string | null | undefined} member */
  goTo(member) {
    const control = this.#controlOf(member);
    if (control) reveal(control);
  }
}
