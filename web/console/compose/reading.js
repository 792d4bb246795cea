import { Problem, plainly } from "../lib/problem.js";
import { parseNames } from "../lib/typed.js";
import { ACTION, CONTENT, NAMES, NARROWING, OPTIONS } from "./members.js";

/** @import { Content } from "../lib/types.js" */
/** @import { Draft } from "./draft.js" */
/** @import { Kind } from "./members.js" */

/** @param {object} members */
const unlessEmpty = (members) => (Object.keys(members).length > 0 ? members : undefined);

/** A draft as the body of POST /v1/broadcasts. What cannot be read is left out, and listed in `mistakes`. */
export class Reading {
  /** @type {Problem[]} */
  mistakes = [];
  /** What each language changes, by its row. @type {Map<string, Content>} */
  languages = new Map();
  #draft;

  /** @param {Draft} draft */
  constructor(draft) {
    this.#draft = draft;
    this.narrowing = this.#members("audience.", NARROWING);
    /** Null while it has a mistake, since it could then be wider than was meant. */
    this.audience = this.#audience();
    /** @type {Content | undefined} */
    this.notification = unlessEmpty(this.#content("notification"));
    /** All but the audience. @type {Record<string, any>} */
    this.message = { notification: this.notification, locales: this.#locales(), ...this.#members("", OPTIONS) };
    const { title, body } = this.notification ?? {};
    const needsWords = this.notification || this.languages.size > 0 || !(this.message.data || this.message.webpush);
    if (needsWords && !title && !body && !this.#hasMistakeIn("data", "webpush")) {
      this.#refuse("notification.title", "Write a title or a body.");
    }
  }

  /** @param {string} field @param {string} detail */
  #refuse(field, detail) {
    this.mistakes.push(new Problem(detail, { field }));
  }

  /** @param {string[]} fields */
  #hasMistakeIn(...fields) {
    return this.mistakes.some(({ field }) => fields.includes(field ?? ""));
  }

  /** @param {string} prefix @param {Record<string, Kind>} kinds */
  #members(prefix, kinds) {
    /** @type {Record<string, any>} */
    const members = {};
    for (const [member, kind] of Object.entries(kinds)) {
      const [name, text] = [prefix + member, this.#draft.text(prefix + member).trim()];
      try {
        if (name in this.#draft.exact) members[member] = this.#draft.exact[name];
        else if (text) members[member] = kind.read(text);
      } catch (error) {
        this.#refuse(name, plainly(error));
      }
    }
    return members;
  }

  #audience() {
    const { texts } = this.#draft;
    const to = texts.to ?? "topics";
    const named = to === "all" ? { all: true } : this.#members("audience.", { [to]: NAMES });
    if (to !== "all" && !named[to]?.length) this.#refuse(`audience.${to}`, `Name the ${to} to send to.`);
    if (to === "users" || to === "subscriptions") Object.assign(named, this.#members("only.", { topics: NAMES }));
    if (to === "subscriptions" && "only.users" in texts) {
      named.users = parseNames(texts["only.users"]);
      if (named.users.length === 0) this.#refuse("only.users", "Name the users again.");
    }
    if (texts["audience.channels"] === "") this.#refuse("audience.channels", "Choose at least one channel.");
    return this.mistakes.length > 0 ? null : { ...named, ...this.narrowing };
  }

  /** @param {string} part */
  #content(part) {
    const content = this.#members(`${part}.`, CONTENT);
    if (this.#draft.text(`${part}.silent`)) content.sound = false;
    const actions = this.#actions(`${part}.actions`);
    if (actions.length > 0 || `${part}.actions` in this.#draft.exact) content.actions = actions;
    return content;
  }

  /** @param {string} list */
  #actions(list) {
    const ids = new Set();
    return this.#draft.rows(list).map((row) => {
      const action = this.#members(`${row}.`, ACTION);
      if (!action.title) this.#refuse(`${row}.title`, "Write the button's label, or remove the button.");
      if (!action.id || ids.has(action.id)) this.#refuse(`${row}.id`, "Give each button an id of its own.");
      ids.add(action.id);
      return action;
    });
  }

  #locales() {
    const seen = new Set();
    const locales = this.#draft.rows("languages").map((row) => {
      const tag = this.#draft.text(`${row}.tag`).trim();
      const folded = tag.toLowerCase().replaceAll("_", "-");
      if (!tag) this.#refuse(`${row}.tag`, "Name the language, such as ko or pt-BR, or remove it.");
      else if (seen.has(folded)) this.#refuse(`${row}.tag`, "This language is there already.");
      seen.add(folded);
      this.languages.set(row, this.#content(row));
      return [tag, this.languages.get(row)];
    });
    return unlessEmpty(Object.fromEntries(locales));
  }
}
