import { conditionText } from "../lib/conditions.js";
import { clearMistake, clearMistakes, labelOf, markMistake, reveal, unfinishedControls } from "../lib/mistakes.js";
import { plainDetail, plainly, suggestion } from "../lib/wording.js";
import { isOfAudience } from "./members.js";

/** @import { Problem } from "../lib/problem.js" */
/** @import { Warning } from "../lib/types.js" */
/** @import { Doubt } from "./doubts.js" */
/** @import { Draft } from "./draft.js" */

/** What a warning says of a condition, by its code. @type {Record<string, string>} */
const CONDITION_WARNINGS = {
  excludes_nobody: "excludes nobody. Check its value; letter case counts.",
  unknown_attribute: "names an attribute that nobody has.",
  attribute_type: "compares with a type of value that nobody has there.",
};

/** These quote names that were typed, which must not be taken for members' names. */
const QUOTE_TYPED_NAMES = ["unknown_topic", "unknown_user", "unknown_attribute"];

/** Finds the field that a problem or a warning is about, and says it in that field's words. */
export class Pointer {
  #form;
  #draft;
  /** The problem that each marked control shows. @type {Map<HTMLElement, Problem>} */
  #marks = new Map();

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
    const field = this.#draft.fieldOf(member);
    const controls = this.#controls();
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
  #labelled(text) {
    return text.replace(/`([^`]+)`/g, (quoted, member) => {
      const field = this.#draft.fieldOf(member);
      const control = this.#controls().find(({ name }) => name === field || name.endsWith(`.${field}`));
      const label = control && labelOf(control);
      return label ? `“${label}”` : quoted;
    });
  }

  /**
   * The condition that a member belongs to, in words, if it belongs to one.
   * @param {string | null | undefined} member
   */
  #conditionOf(member) {
    const inFilter = /^(?:audience\.)?where\b(.*)/s.exec(member ?? "");
    if (!inFilter) return null;
    const row = this.#draft.fieldOf(inFilter[0]);
    const isRow = this.#draft.rows("where").includes(row);
    return isRow ? conditionText(this.#draft.condition(row)) : inFilter[1].replace(/^\./, "");
  }

  /** @param {Warning} warning */
  #warningText({ code, field, detail }) {
    const condition = this.#conditionOf(field);
    if (condition && code in CONDITION_WARNINGS) {
      return `The condition “${condition}” ${CONDITION_WARNINGS[code]}${suggestion(detail)}`;
    }
    return QUOTE_TYPED_NAMES.includes(code) ? plainDetail(detail) : this.#labelled(detail);
  }

  /** @param {Warning[]} [warnings] @returns {Doubt[]} */
  reworded(warnings = []) {
    return warnings.map((warning) => ({ ...warning, detail: this.#warningText(warning) }));
  }

  /** For a place away from the problem's field, so it names the field too. @param {Problem} problem */
  explained(problem) {
    const text = this.#labelled(plainly(problem));
    const control = this.#culprit(problem);
    const subject = this.#conditionOf(problem.field) ?? (control && labelOf(control));
    return subject && !text.includes(`“${subject}”`) ? `“${subject}”: ${text}` : text;
  }

  unfinished() {
    return unfinishedControls(this.#form);
  }

  /**
   * Marks their fields and goes to the first.
   * @param {Problem[]} problems
   * @returns {boolean} Whether any has a field.
   */
  mark(problems) {
    clearMistakes(this.#form);
    this.#marks.clear();
    for (const problem of problems) {
      const control = this.#culprit(problem);
      if (!control || this.#marks.has(control)) continue;
      markMistake(control, this.#labelled(plainly(problem)));
      this.#marks.set(control, problem);
    }
    const first = this.#controls().find((control) => this.#marks.has(control));
    if (first) reveal(first);
    return Boolean(first);
  }

  /**
   * Takes away each mark whose mistake is gone, whichever field mended it. The service's refusals go at any edit,
   * since the next dry run repeats them beside the button if they still hold.
   * @param {Problem[]} mistakes Those that the draft has now.
   */
  clearMended(mistakes) {
    const remaining = [...this.unfinished(), ...mistakes];
    for (const [control, { field, message }] of this.#marks) {
      if (remaining.some((mistake) => mistake.field === field && mistake.message === message)) continue;
      clearMistake(control);
      this.#marks.delete(control);
    }
  }

  /** @param {string | null | undefined} member */
  goTo(member) {
    const control = this.#controlOf(member);
    if (control) reveal(control);
  }
}
