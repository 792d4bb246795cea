// Chooses the page from the address's fragment, and signs in from a `#key=` link.

import { signIn } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { plainly } from "./lib/problem.js";
import { mayOpen, openSections } from "./lib/rights.js";
import { currentAccount, lastRefusal } from "./lib/session.js";
import { empty, ignoreSecondClick, pageHeader } from "./lib/widgets.js";
import { auditPage } from "./pages/audit.js";
import { broadcastPage } from "./pages/broadcast.js";
import { categoriesPage } from "./pages/categories.js";
import { composePage } from "./pages/compose.js";
import { destinationsPage } from "./pages/destinations.js";
import { historyPage } from "./pages/history.js";
import { keysPage } from "./pages/keys.js";
import { signInPage } from "./pages/sign-in.js";
import { subscriptionPage } from "./pages/subscription.js";
import { subscriptionsPage } from "./pages/subscriptions.js";
import { userPage } from "./pages/user.js";
import { usersPage } from "./pages/users.js";
import { webhooksPage } from "./pages/webhooks.js";
import { shell } from "./parts/shell.js";

/** @import { Page } from "./lib/types.js" */

/** @type {Map<string, Page>} */
const PAGES = new Map([
  ["broadcasts", (visit) => (visit.id ? broadcastPage(visit) : historyPage(visit))],
  ["compose", composePage],
  ["users", (visit) => (visit.query.get("user") ? userPage(visit) : usersPage(visit))],
  ["subscriptions", (visit) => (visit.id ? subscriptionPage(visit) : subscriptionsPage(visit))],
  ["categories", categoriesPage],
  ["destinations", destinationsPage],
  ["webhooks", webhooksPage],
  ["keys", keysPage],
  ["audit", auditPage],
]);

/** @type {Page} */
const missingPage = () => [pageHeader("No such page", h("a", { href: "#/broadcasts" }, "Go to the broadcasts"))];

/** @type {Page} */
const closedPage = () =>
  [pageHeader("Not for this key", ["Its scopes do not allow this page. ", h("a", { href: "#/sign-in" }, "Use another key")])];

let leaving = new AbortController();

/** @returns {Promise<string>} Why the link's key was refused, if it was. */
async function signInFromLink() {
  if (!location.hash.startsWith("#key=")) return "";
  const key = location.hash.slice("#key=".length);
  history.replaceState(null, "", "#/broadcasts");
  document.body.replaceChildren(h("main", {}, empty("Signing in…")));
  try {
    await signIn(decodeURIComponent(key));
    return "";
  } catch (error) {
    history.replaceState(null, "", "#/sign-in");
    return plainly(error);
  }
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const refusal = await signInFromLink();
  if (signal.aborted) return;

  const [, name, id = "", search] = /^#\/([^/?]+)\/?([^?]+)?(\?.*)?/.exec(location.hash) ?? ["", "broadcasts"];
  const account = currentAccount();
  // After a refusal, another app must not take over the open page unnoticed.
  if (account && name !== "sign-in" && !lastRefusal()) {
    const [first] = openSections();
    // Signing in leads to the broadcasts.
    if (name === "broadcasts" && !id && first && first !== name) return location.replace(`#/${first}`);
    const page = PAGES.has(name) && !mayOpen(name) ? closedPage : PAGES.get(name);
    const content = (page ?? missingPage)({ account, id, query: new URLSearchParams(search), signal });
    document.body.replaceChildren(shell(account, name, content));
  } else {
    document.body.replaceChildren(signInPage(refusal));
  }
  document.title = `${document.querySelector("h1")?.textContent} · Fanfare`;
  scrollTo(0, 0);
  // No page loads, so a keyboard or a screen reader must be taken to the new content.
  /** @type {HTMLElement | null} */ (document.querySelector("#key, h1[tabindex]"))?.focus({ preventScroll: true });
}

addEventListener("click", ignoreSecondClick, { capture: true });
addEventListener("hashchange", show);
show();
