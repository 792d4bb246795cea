import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { currentAccount } from "../lib/session.js";
import { latestOnly } from "../lib/timing.js";

const STEP = 20;
const LONGEST_PAGE = 1000;

/**
 * The app's topics with their sizes, its destinations, its categories or its attributes, as buttons.
 * @param {"topics" | "destinations" | "categories" | "attributes"} list
 * @param {AbortSignal} signal
 * @param {(name: string) => void} choose
 * @param {(items: { name: string, types?: string[] }[]) => void} [note] Is told of each page.
 */
export function nameChips(list, signal, choose, note) {
  const [alert, nextSignal] = [new Alert(), latestOnly(signal)];
  const chips = h("div", { class: "chips", role: "group", "aria-label": `Known ${list}` });
  /** @type {{ name: string, subscriptions?: number }[]} */
  let shown = [];

  /** @param {number} limit @param {string} [cursor] Without one, what is shown is replaced. */
  function load(limit, cursor) {
    if (!may(list === "destinations" ? "read" : "send")) return;
    const signal = nextSignal();
    alert.persist(signal, async () => {
      const { items: page, next_cursor: next } = await api("GET", list, { query: { limit, cursor }, signal });
      const allowed = list === "categories" && currentAccount()?.grant?.categories;
      const items = page.filter((/** @type {{ name: string }} */ { name }) => !allowed || allowed.includes(name));
      note?.(items);
      shown = cursor ? [...shown, ...items] : items;
      fill(chips,
        shown.map(({ name, subscriptions }) =>
          h("button", { type: "button", "data-key": name, onclick: () => choose(name) },
            h("span", {}, name), " ", h("small", {}, subscriptions !== undefined && number(subscriptions)))),
        next && h("button", { type: "button", "data-next": next, onclick: () => load(STEP, next) }, "More…"));
      if (cursor) chips.querySelectorAll("button")[shown.length - items.length]?.focus();
    });
  }

  load(STEP);
  return {
    element: [chips, alert.element],
    reload: () => load(Math.min(Math.max(STEP, shown.length), LONGEST_PAGE)),
  };
}
