import { toQuery } from "../lib/conditions.js";
import { languageName } from "../lib/format.js";
import { Problem } from "../lib/problem.js";
import { parseNames } from "../lib/typed.js";
import { plainly } from "../lib/wording.js";
import { ACTION, CONTENT, NAMES, NARROWING, OBJECT, OPTIONS, VARIANT, isOfAudience } from "./members.js";

/** @import { Content } from "../lib/types.js" */
/** @import { Draft } from "./draft.js" */
/** @import { Kind } from "./members.js" */

/** @param {object} members */
const unlessEmpty = (members) => (Object.keys(members).length > 0 ? members : undefined);

/** A draft as the body of POST /v1/broadcasts. What cannot be read is left out, and listed in `mistakes`. */
export class Reading {
  /** @type {Problem[]} */
  mistakes = [];
  /** What each language and variant shows, by its row. @type {Map<string, { heading: string, content: Content }>} */
  previews = new Map();
  #draft;

  /** @param {Draft} draft */
  constructor(draft) {
    this.#draft = draft;
    this.narrowing = this.#members("audience.", NARROWING);
    /** It is null while it has a mistake, since it could then be wider than was meant. */
    this.audience = this.#audience();
    /** @type {Content | undefined} */
    this.notification = unlessEmpty(this.#content("notification"));
    /** All of the body but the audience. @type {Record<string, any>} */
    this.message = { notification: this.notification, ...this.#members("", OPTIONS) };
    this.message.locales = this.#locales("languages", () => this.notification);
    if (draft.text("template")) this.message.template = true;
    if (draft.text("track")) this.message.track = true;
    if (draft.rows("variants").length > 0) this.message.variants = this.#variants();
    if (this.#lacksWords()) this.#refuse("notification.title", "Write a title or a body.");
  }

  #lacksWords() {
    if (this.notification?.title || this.notification?.body) return false;
    // Each variant is checked by itself, and a mistake in the data has a note of its own.
    if (this.message.variants || this.#hasMistakeIn("data", "webpush")) return false;
    const hasData = this.message.data || this.message.webpush;
    const isSilent = hasData && !this.notification && this.previews.size === 0;
    return !isSilent;
  }

  /** Whether all but the audience could be read. */
  get hasMessage() {
    return this.mistakes.every(({ field = "" }) => isOfAudience(field));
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
      const name = prefix + member;
      const text = this.#draft.text(name).trim();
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
    const kind = texts.to ?? "topics";
    const isNamed = kind !== "all" && kind !== "segment";
    const audience = { ...(isNamed && this.#named(kind)), ...this.#filter() };
    if (kind === "all" && !audience.where) audience.all = true;
    if (kind === "segment" && !audience.where && this.mistakes.length === 0) {
      this.#refuse("to", "Add a condition below.");
    }
    if (texts["audience.channels"] === "") this.#refuse("audience.channels", "Choose at least one channel.");
    return this.mistakes.length > 0 ? null : { ...audience, ...this.narrowing };
  }

  /** @param {string} kind `topics`, `users` or `subscriptions`. */
  #named(kind) {
    const { texts } = this.#draft;
    const named = this.#members("audience.", { [kind]: NAMES });
    if (!named[kind]?.length) this.#refuse(`audience.${kind}`, `Name the ${kind} to send to.`);
    if (kind !== "topics") Object.assign(named, this.#members("only.", { topics: NAMES }));
    if (kind === "subscriptions" && "only.users" in texts) {
      named.users = parseNames(texts["only.users"]);
      if (named.users.length === 0) this.#refuse("only.users", "Name the users again.");
    }
    return named;
  }

  /** @returns {Record<string, any>} With `where`, if there is one. */
  #filter() {
    const draft = this.#draft;
    const queries = draft.rows("where").map((row) => {
      const condition = draft.condition(row);
      if (!condition.name) this.#refuse(`${row}.name`, "Name the attribute, or remove the condition.");
      try {
        return toQuery(condition);
      } catch (error) {
        return this.#refuse(`${row}.value`, plainly(error));
      }
    });
    if (queries.length === 0) return this.#members("audience.", { where: OBJECT });
    if (queries.length === 1) return { where: queries[0] };
    const operator = draft.text("match") === "any" ? "$or" : "$and";
    return { where: { [operator]: queries } };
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

  #variants() {
    const rows = this.#draft.rows("variants");
    const names = new Set();
    if (rows.length === 1) this.#refuse(`${rows[0]}.name`, "Add a second variant, or remove this one.");
    return rows.map((row) => {
      const variant = this.#members(`${row}.`, VARIANT);
      if (!variant.name || names.has(variant.name)) this.#refuse(`${row}.name`, "Give each variant a name of its own.");
      names.add(variant.name);
      const notification = unlessEmpty(this.#content(`${row}.notification`));
      /** @type {Content} */
      const content = { ...this.notification, ...notification };
      if (!content.title && !content.body) this.#refuse(`${row}.notification.title`, "Write a title or a body.");
      this.previews.set(row, { heading: `Variant ${variant.name ?? ""}`, content });
      const locales = this.#locales(`${row}.languages`, (tag) => ({ ...content, ...this.message.locales?.[tag] }));
      return { ...variant, notification, locales };
    });
  }

  /** @param {string} list @param {(tag: string) => Content | undefined} under What a language is merged over. */
  #locales(list, under) {
    const seen = new Set();
    const locales = this.#draft.rows(list).map((row) => {
      const tag = this.#draft.text(`${row}.tag`).trim();
      const folded = tag.toLowerCase().replaceAll("_", "-");
      if (!tag) this.#refuse(`${row}.tag`, "Name the language, such as ko or pt-BR, or remove it.");
      else if (seen.has(folded)) this.#refuse(`${row}.tag`, "This language is there already.");
      seen.add(folded);
      const changes = this.#content(row);
      this.previews.set(row, { heading: languageName(tag), content: { ...under(tag), ...changes } });
      return [tag, changes];
    });
    return unlessEmpty(Object.fromEntries(locales));
  }
}
