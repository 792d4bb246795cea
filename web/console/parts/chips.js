import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { dataChanged } from "../lib/events.js";
import { number } from "../lib/format.js";
import { may } from "../lib/rights.js";
import { currentAccount } from "../lib/session.js";
import { latestOnly } from "../lib/timing.js";
import { button } from "../lib/widgets.js";

/** @typedef {{ name: string, subscriptions?: number }} Named */

/** The scope that each list needs. */
const SCOPES = { topics: "send", categories: "send", destinations: "read", attributes: "attributes" };
const STEP = 20;
const LONGEST_PAGE = 1000;

/**
 * The app's topics with their sizes, its destinations, its categories or its attributes, as buttons.
 * @param {keyof typeof SCOPES} list
 * @param {AbortSignal} signal
 * @param {(name: string) => void} choose
 * @param {(items: any[]) => void} [onLoad] Is given the longest page that the API has, however few are shown.
 */
export function nameChips(list, signal, choose, onLoad) {
  const alert = new Alert();
  const nextSignal = latestOnly(signal);
  const chips = h("div", { class: "chips", role: "group", "aria-label": `Known ${list}` });
  const allowed = list === "categories" ? currentAccount()?.grant?.categories : null;
  /** @type {Named[]} */
  let loaded = [];
  /** @type {string | null} */
  let nextCursor = null;
  let mostShown = STEP;

  /** @param {Named} item */
  function chip({ name, subscriptions }) {
    const size = subscriptions !== undefined && number(subscriptions);
    return h("button", { type: "button", "data-key": name, onclick: () => choose(name) },
      h("span", {}, name), " ", h("small", {}, size));
  }

  function draw() {
    const hasMore = loaded.length > mostShown || nextCursor;
    fill(chips, loaded.slice(0, mostShown).map(chip), hasMore && button("More…", showMore));
  }

  /** @param {string | null} cursor Without one, what was loaded is replaced. */
  function load(cursor) {
    const wanted = cursor ? STEP : mostShown;
    const limit = onLoad || allowed ? LONGEST_PAGE : Math.min(wanted, LONGEST_PAGE);
    const latest = nextSignal();
    return alert.persist(latest, async () => {
      /** @type {{ items: Named[], next_cursor: string | null }} */
      const page = await api("GET", list, { query: { limit, cursor }, signal: latest });
      const items = page.items.filter(({ name }) => !allowed || allowed.includes(name));
      loaded = cursor ? [...loaded, ...items] : items;
      nextCursor = page.next_cursor;
      onLoad?.(items);
      draw();
    });
  }

  async function showMore() {
    const firstNew = Math.min(mostShown, loaded.length);
    mostShown = firstNew + STEP;
    if (loaded.length < mostShown && nextCursor) await load(nextCursor);
    draw();
    chips.querySelectorAll("button")[firstNew]?.focus();
  }

  if (may(SCOPES[list])) {
    load(null);
    dataChanged.listen(signal, () => load(null));
  }
  return [chips, alert.element];
}
