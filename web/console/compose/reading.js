import { toQuery } from "../lib/conditions.js";
import { counted, languageName } from "../lib/format.js";
import { Problem } from "../lib/problem.js";
import { parseNames } from "../lib/typed.js";
import { plainly } from "../lib/wording.js";
import {
  ACTION, ACTIVITY, BAND, CONTENT, NAMES, NARROWING, OBJECT, OPTIONS, VARIANT, isOfAudience,
} from "./members.js";

/** @import { Content, Template } from "../lib/types.js" */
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
  #template;

  /** @param {Draft} draft @param {Template} [template] The stored one that it names, which only the previews need. */
  constructor(draft, template) {
    this.#draft = draft;
    this.#template = template;
    this.narrowing = this.#members("audience.", NARROWING);
    /** It is null while it has a mistake, since it could then be wider than was meant. */
    this.audience = this.#audience();
    /** @type {Content | undefined} */
    this.notification = unlessEmpty(this.#content("notification"));
    /** The notification that readers get, with what the stored template adds. @type {Content | undefined} */
    this.merged = unlessEmpty({ ...template?.notification, ...this.notification });
    /** All of the body but the audience. @type {Record<string, any>} */
    this.message = { notification: this.notification, ...this.#members("", OPTIONS) };
    this.message.locales = this.#locales("languages", (tag) => ({ ...this.merged, ...template?.locales?.[tag] }));
    if (draft.text("template")) this.message.template = true;
    if (draft.text("stored_template")) this.message.template = draft.text("stored_template");
    if (this.message.template) Object.assign(this.message, this.#members("", { variables: OBJECT }));
    if (draft.text("track")) this.message.track = true;
    if (draft.rows("variants").length > 0) this.message.variants = this.#variants();
    if (draft.text("live_activity.event")) this.message.live_activity = this.#activity();
    if (this.#lacksWords()) this.#refuse("notification.title", "Write a title or a body.");
    this.#checkReference();
  }

  /** What the main preview shows, which is the first variant if there are any. */
  get firstContent() {
    const [row] = this.#draft.rows("variants");
    if (row) return this.previews.get(row)?.content;
    return unlessEmpty({ ...this.merged, ...this.#template?.variants?.[0].notification });
  }

  #lacksWords() {
    if (this.notification?.title || this.notification?.body || this.#draft.text("stored_template")) return false;
    // Each variant is checked by itself, and a mistake in the data has a note of its own.
    if (this.message.variants || this.#hasMistakeIn("data", "webpush")) return false;
    const { data, webpush, live_activity: activity } = this.message;
    const mayBeSilent = activity ? activity.event !== "start" : data || webpush;
    const isSilent = mayBeSilent && !this.notification && this.previews.size === 0;
    return !isSilent;
  }

  #activity() {
    const event = this.#draft.text("live_activity.event");
    const activity = this.#members("live_activity.", ACTIVITY[event]);
    if (!activity.id) this.#refuse("live_activity.id", "Give the activity an id, such as order-1001.");
    if (event === "start" && !activity.type) this.#refuse("live_activity.type", "Name the type that your app defines.");
    if (!activity.state && !this.#hasMistakeIn("live_activity.state")) {
      this.#refuse("live_activity.state", 'Write what the activity shows, such as {"minutes": 12}.');
    }
    // A start must have attributes, even if its type has none.
    return { event, ...(event === "start" && { attributes: {} }), ...activity };
  }

  #checkReference() {
    const { reference, digest, live_activity: activity, send_at: start, local_time: local, replaces } = this.message;
    if (reference && activity) this.#refuse("reference", "A Live Activity goes by its own id, so leave this empty.");
    if (digest && !reference) this.#refuse("reference", "A digest needs a reference, which says what joins it.");
    if (digest && (start || local || replaces)) {
      this.#refuse("digest", "A digest cannot be scheduled, or replace a broadcast. Clear this, or those fields.");
    }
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
    const chosen = { ...this.#filter(), ...this.#segment(), ...this.#after() };
    const isChosen = Object.keys(chosen).length > 0;
    /** @type {Record<string, any>} */
    const audience = { ...(isNamed && this.#named(kind)), ...chosen, ...this.#band() };
    if (kind === "all" && !isChosen) audience.all = true;
    if (kind === "segment" && !isChosen && this.mistakes.length === 0) this.#refuse("to", "Add a condition below.");
    if (texts["audience.channels"] === "") this.#refuse("audience.channels", "Choose at least one channel.");
    this.#checkExceptedUsers();
    return this.mistakes.length > 0 ? null : { ...audience, ...this.narrowing };
  }

  #segment() {
    const segment = this.#draft.text("audience.segment");
    return segment ? { segment } : {};
  }

  #after() {
    const broadcast = this.#draft.text("audience.after.broadcast").trim();
    const clicked = this.#draft.text("audience.after.clicked");
    if (clicked && !broadcast) this.#refuse("audience.after.broadcast", "Give the id of the earlier broadcast.");
    if (broadcast && !clicked) this.#refuse("audience.after.clicked", "Choose whom to keep, or clear the id.");
    return broadcast ? { after: { broadcast, clicked: clicked === "yes" } } : {};
  }

  #band() {
    const sample = this.#members("audience.sample.", BAND);
    if (Object.keys(sample).length === 0 || this.#hasMistakeIn("audience.sample.from", "audience.sample.to")) return {};
    const { seed, from = 0, to = 100 } = sample;
    if (!seed) this.#refuse("audience.sample.seed", "Write a seed, such as spring-sale, or clear the band.");
    // A seed alone would be everyone, which is the opposite of a test.
    const isBounded = "from" in sample || "to" in sample;
    if (!isBounded) this.#refuse("audience.sample.to", "Say where the band ends, such as 10.");
    if (from >= to) this.#refuse("audience.sample.to", "The band must end above where it starts.");
    return { sample };
  }

  #checkExceptedUsers() {
    const wanted = this.#draft.exceptedUsers;
    const named = new Set(this.narrowing.except_users).size;
    if (named >= wanted || this.#draft.text("except_fewer")) return;
    const detail = `The original left out ${counted(wanted, "user")}. Name them again, or tick the box below.`;
    this.#refuse("audience.except_users", detail);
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
      const content = { ...this.merged, ...notification };
      const hasWords = content.title || content.body || this.#draft.text("stored_template");
      if (!hasWords) this.#refuse(`${row}.notification.title`, "Write a title or a body.");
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
