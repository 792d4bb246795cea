import { forget, recall, remember } from "../lib/session.js";

/**
 * What the compose form holds, kept through a reload. A field is named after its member, as in `notification.title`.
 * Languages, variants, buttons and conditions are numbered rows, as in `languages.0.actions.1.title`.
 */
export class Draft {
  /** Each field's text. @type {Record<string, string>} */
  texts = {};
  /** A copied value, until its field is edited. Text cannot hold all of one: its milliseconds, or being empty. */
  exact = /** @type {Record<string, unknown>} */ ({});
  /** How many the copied broadcast named, in words. The service does not keep their names. */
  unnamed = "";
  /** Says that the copy reaches more than the broadcast that it corrects, if it does. */
  widening = "";
  /** How many users the copied broadcast left out by name, who have to be named again. */
  exceptedUsers = 0;
  /** Why else the copy may reach more than is meant. Each is asked about before the send. @type {string[]} */
  cautions = [];
  /**
   * The version of the stored template or segment that it edits, and that version's body.
   * @type {{ etag: string, json: string } | null}
   */
  basis = null;
  /** A send that got no answer. @type {{ key: string, at: number } | null} */
  unanswered = null;
  #item;

  /** @param {string} app @param {string} subject What it copies or edits, if anything. Each has its own draft. */
  constructor(app, subject) {
    this.#item = `draft ${app} ${subject}`;
    Object.assign(this, recall(this.#item));
  }

  get isEmpty() {
    return Object.keys(this.texts).length === 0;
  }

  /** @param {string} name */
  text(name) {
    return this.texts[name] ?? "";
  }

  /** @param {string} name @param {string} text */
  edit(name, text) {
    this.texts[name] = text;
    delete this.exact[name];
  }

  /** @param {string} list @returns {string[]} The rows' names. */
  rows(list) {
    const within = Object.keys(this.texts).filter((name) => name.startsWith(`${list}.`));
    return [...new Set(within.map((name) => `${list}.${parseInt(name.slice(list.length + 1))}`))];
  }

  /** @param {string} row @returns {import("../lib/conditions.js").Condition} */
  condition(row) {
    return {
      name: this.text(`${row}.name`).trim(),
      test: this.text(`${row}.test`),
      type: this.text(`${row}.type`),
      value: this.text(`${row}.value`),
    };
  }

  /** A name for a row, which exists once one of its fields is edited. @param {string} list */
  newRow(list) {
    const numbers = this.rows(list).map((row) => Number(row.slice(list.length + 1)));
    return `${list}.${Math.max(-1, ...numbers) + 1}`;
  }

  /** @param {string} row */
  removeRow(row) {
    for (const fields of [this.texts, this.exact]) {
      for (const name of Object.keys(fields)) if (name.startsWith(`${row}.`)) delete fields[name];
    }
  }

  /** The field of a member that the API names, such as `locales.ko.actions[1].url`. @param {string} member */
  fieldOf(member) {
    if (member === "template" && this.text("stored_template")) return "stored_template";
    if (Object.hasOwn(this.texts, member)) return member;
    // A count names these without `audience`, since its body is the audience.
    if (/^(segment|sample|after|except_users)\b/.test(member)) return `audience.${member}`;
    const inFilter = /^(?:audience\.)?where\b(?:\.\$\w+\[(\d+)\])?/.exec(member);
    if (inFilter) return this.rows("where")[Number(inFilter[1] ?? 0)] ?? member;
    const [, index, rest] = /^variants\[(\d+)\]\.(.*)/.exec(member) ?? [];
    return rest ? this.#fieldIn(`${this.rows("variants")[Number(index)]}.`, rest) : this.#fieldIn("", member);
  }

  /** @param {string} part The prefix of a variant's fields, or empty. @param {string} member */
  #fieldIn(part, member) {
    const tagged = (/** @type {string} */ row) => `locales.${this.text(`${row}.tag`).trim()}`;
    const language = this.rows(`${part}languages`).find((row) => `${member}.`.startsWith(`${tagged(row)}.`));
    const name = language
      ? language + member.slice(tagged(language).length)
      : part + member.replace(/^locales/, "languages");
    // An index counts the rows that are left, whose numbers may have gaps.
    return name.replace(/^(.*)\[(\d+)\]/, (_, list, index) => this.rows(list)[index] ?? list);
  }

  save() {
    remember(this.#item, this);
  }

  discard() {
    forget(this.#item);
  }
}
