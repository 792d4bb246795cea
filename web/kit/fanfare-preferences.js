// A screen on which a visitor chooses the categories that this browser gets. It is plain HTML in the site's own page,
// so that the site can style it. All text is set as text, and never parsed as HTML.

/** @import { Category, Fanfare } from "./fanfare.js" */

const WORDS = {
  heading: "Notifications in this browser",
  loading: "Loading…",
  loadFailed: "Your choices could not be loaded.",
  retry: "Try again",
  saving: "Saving…",
  saved: "Saved.",
  saveFailed: "This change could not be saved. Please try again.",
  empty: "There is nothing to choose yet.",
  unsubscribed: "Notifications are off in this browser.",
  denied: "Notifications are blocked. You can allow them in your browser's settings for this site.",
  unsupported: "This browser cannot show notifications.",
};

/**
 * @typedef {object} Options
 * @property {Partial<typeof WORDS>} [words] They replace the screen's own words.
 * @property {Record<string, { title?: string, description?: string }>} [categories] They replace the texts of the
 *   categories with these names.
 */

let lastId = 0;

/**
 * Replaces the content of `container` with the screen. A failure to load is shown there, and is not thrown.
 * @param {Element} container
 * @param {Fanfare} push
 * @param {Options} [options]
 */
export async function showPreferences(container, push, options = {}) {
  const screen = new PreferencesScreen(push, options);
  container.replaceChildren(screen.root);
  await screen.load();
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} name The class, without its prefix.
 * @param {...(string | Node)} children
 */
function element(tag, name, ...children) {
  const made = document.createElement(tag);
  made.className = `fanfare-${name}`;
  made.append(...children);
  return made;
}

/**
 * Has a screen reader read these elements after the checkbox's label.
 * @param {HTMLInputElement} checkbox
 * @param {HTMLElement[]} descriptions
 */
function describe(checkbox, descriptions) {
  for (const description of descriptions) {
    lastId += 1;
    description.id = `fanfare-text-${lastId}`;
  }
  const ids = descriptions.map(({ id }) => id);
  checkbox.setAttribute("aria-describedby", ids.join(" "));
}

class PreferencesScreen {
  #push;
  #words;
  #translations;
  #list = element("div", "categories");
  #status = element("p", "status");
  #retry;
  #savesUnderWay = 0;
  #aSaveHasFailed = false;

  /** @param {Fanfare} push @param {Options} options */
  constructor(push, { words = {}, categories = {} }) {
    this.#push = push;
    // A translation that lacks a word often gives undefined for it.
    const givenWords = Object.entries(words).filter(([, text]) => typeof text === "string");
    this.#words = { ...WORDS, ...Object.fromEntries(givenWords) };
    this.#translations = categories;
    this.#status.setAttribute("role", "status");

    this.#retry = element("button", "retry", this.#words.retry);
    // The screen may stand in a site's form, which a plain button would submit.
    this.#retry.type = "button";
    this.#retry.addEventListener("click", () => this.load());

    const heading = element("legend", "heading", this.#words.heading);
    this.root = element("fieldset", "preferences", heading, this.#list, this.#status);
    // This lets it take the focus from a control that is removed.
    this.root.tabIndex = -1;
  }

  async load() {
    this.#status.textContent = this.#words.loading;
    try {
      const { rows, message } = await this.#read();
      if (this.root.contains(document.activeElement)) this.root.focus();
      this.#retry.remove();
      this.#list.replaceChildren(...rows);
      this.#status.textContent = message;
    } catch (error) {
      console.warn(`Fanfare: the preferences could not be loaded: ${error}`);
      this.#status.textContent = this.#words.loadFailed;
      // Appending it again would take the focus from it.
      if (!this.root.contains(this.#retry)) this.root.append(this.#retry);
    }
  }

  /** @returns {Promise<{ rows: HTMLElement[], message: string }>} */
  async #read() {
    const state = await this.#push.state();
    if (state !== "subscribed") return { rows: [], message: this.#words[state] };
    const { categories, muted } = await this.#push.preferences();
    const rows = categories.map((category) => this.#row(category, !muted.includes(category.name)));
    return { rows, message: rows.length === 0 ? this.#words.empty : "" };
  }

  /** @param {Category} category @param {boolean} isOn */
  #row(category, isOn) {
    const translation = this.#translations[category.name];
    const title = translation?.title ?? category.title;
    const description = translation?.description ?? category.description;

    const checkbox = document.createElement("input");
    checkbox.type = "checkbox";
    checkbox.checked = isOn;
    // Otherwise resetting a form that holds the screen would clear the checkbox without saving anything.
    checkbox.setAttribute("form", "");
    const error = element("p", "error");
    error.setAttribute("role", "alert");
    const texts = description ? [element("p", "description", description), error] : [error];
    describe(checkbox, texts);
    this.#saveChanges(category.name, checkbox, error);

    const label = element("label", "title", checkbox, title);
    const row = element("div", "category", label, ...texts);
    row.dataset.category = category.name;
    return row;
  }

  /**
   * The checkbox is not disabled during a save, since it would lose the focus. The kit sends changes in order.
   * @param {string} name
   * @param {HTMLInputElement} checkbox
   * @param {HTMLElement} error
   */
  #saveChanges(name, checkbox, error) {
    let savedAsOn = checkbox.checked;
    let changes = 0;
    checkbox.addEventListener("change", async () => {
      changes += 1;
      const thisChange = changes;
      const wantedOn = checkbox.checked;
      error.textContent = "";
      const succeeded = await this.#save(name, wantedOn);
      if (succeeded) savedAsOn = wantedOn;
      // A later change is still being saved, and decides what is shown.
      if (thisChange !== changes) return;
      checkbox.checked = savedAsOn;
      if (savedAsOn !== wantedOn) error.textContent = this.#words.saveFailed;
    });
  }

  /** Answers whether it succeeded. @param {string} name @param {boolean} isOn */
  async #save(name, isOn) {
    if (this.#savesUnderWay === 0) this.#aSaveHasFailed = false;
    this.#savesUnderWay += 1;
    this.#status.textContent = this.#words.saving;
    try {
      if (isOn) await this.#push.unmute(name);
      else await this.#push.mute(name);
      return true;
    } catch (error) {
      console.warn(`Fanfare: the choice for ${name} could not be saved: ${error}`);
      this.#aSaveHasFailed = true;
      return false;
    } finally {
      this.#savesUnderWay -= 1;
      if (this.#savesUnderWay === 0) await this.#finishSaving();
    }
  }

  async #finishSaving() {
    this.#status.textContent = this.#aSaveHasFailed ? "" : this.#words.saved;
    if (!this.#aSaveHasFailed) return;
    // Trying again would not help if another tab has unsubscribed, so the screen then says that instead.
    const state = await this.#push.state().catch(() => null);
    if (state && state !== "subscribed") await this.load();
  }
}
