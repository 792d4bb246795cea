import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { Alert } from "../lib/widgets.js";

/**
 * The app's topics with their sizes, as buttons.
 * @param {(name: string) => void} choose
 * @param {AbortSignal} signal
 */
export function topicChips(choose, signal) {
  const alert = new Alert();
  const chips = h("div", { class: "chips", role: "group", "aria-label": "Known topics" });
  /** @type {{ name: string, subscriptions: number }[]} */
  const topics = [];

  /** @param {string} [cursor] */
  async function load(cursor) {
    const page = await alert.attempt(() => api("GET", "topics", { query: { limit: 20, cursor }, signal }));
    if (!page || topics.some(({ name }) => name === page.items[0]?.name)) return;
    topics.push(...page.items);
    const next = page.next_cursor;
    fill(chips,
      topics.map(({ name, subscriptions }) =>
        h("button", { type: "button", "data-key": name, onclick: () => choose(name) },
          h("span", {}, name), " ", h("small", {}, number(subscriptions)))),
      next && h("button", { type: "button", "data-next": next, onclick: () => load(next) }, "More…"));
    if (cursor) chips.querySelectorAll("button")[topics.length - page.items.length]?.focus();
  }

  load();
  return [chips, alert.element];
}
