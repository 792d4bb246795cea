// Chooses the page from the address's fragment, and signs in from a `#key=` link.

import { readAddress } from "./lib/address.js";
import { signIn } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { focusHeading } from "./lib/focus.js";
import { clearNotice } from "./lib/notice.js";
import { mayOpen, openSections } from "./lib/rights.js";
import { currentAccount, lastRefusal } from "./lib/session.js";
import { empty, ignoreHeldEnter, ignoreSecondClick, pageHeader } from "./lib/widgets.js";
import { plainly } from "./lib/wording.js";
import { attributesPage } from "./pages/attributes.js";
import { auditPage } from "./pages/audit.js";
import { broadcastPage } from "./pages/broadcast.js";
import { categoriesPage } from "./pages/categories.js";
import { composePage } from "./pages/compose.js";
import { destinationsPage } from "./pages/destinations.js";
import { exportPage } from "./pages/export.js";
import { historyPage } from "./pages/history.js";
import { importPage } from "./pages/import.js";
import { keysPage } from "./pages/keys.js";
import { overviewPage } from "./pages/overview.js";
import { searchPage } from "./pages/search.js";
import { segmentPage } from "./pages/segment.js";
import { segmentsPage } from "./pages/segments.js";
import { signInPage } from "./pages/sign-in.js";
import { subscriptionPage } from "./pages/subscription.js";
import { subscriptionsPage } from "./pages/subscriptions.js";
import { templatePage } from "./pages/template.js";
import { templatesPage } from "./pages/templates.js";
import { userPage } from "./pages/user.js";
import { usersPage } from "./pages/users.js";
import { webhooksPage } from "./pages/webhooks.js";
import { shell } from "./parts/shell.js";

/** @import { Page } from "./lib/types.js" */

/** @type {Map<string, Page>} */
const PAGES = new Map([
  ["search", searchPage],
  ["overview", overviewPage],
  ["broadcasts", (visit) => (visit.id ? broadcastPage(visit) : historyPage(visit))],
  ["compose", composePage],
  ["templates", (visit) => (visit.id ? templatePage(visit) : templatesPage(visit))],
  ["segments", (visit) => (visit.id ? segmentPage(visit) : segmentsPage(visit))],
  ["users", (visit) => (visit.query.get("user") ? userPage(visit) : usersPage(visit))],
  ["subscriptions", (visit) => (visit.id ? subscriptionPage(visit) : subscriptionsPage(visit))],
  ["attributes", attributesPage],
  ["import", importPage],
  ["export", exportPage],
  ["categories", categoriesPage],
  ["destinations", destinationsPage],
  ["webhooks", webhooksPage],
  ["keys", keysPage],
  ["audit", auditPage],
]);

const KEY_LINK = "#key=";

/** Dialogs stand beside it, so that one whose change is under way outlasts the page. */
const root = h("div");
let leaving = new AbortController();

/** @type {Page} */
function missingPage() {
  return [pageHeader("No such page", h("a", { href: "#/broadcasts" }, "Go to the broadcasts"))];
}

/** @type {Page} */
function closedPage() {
  const signInLink = h("a", { href: "#/sign-in" }, "Use another key");
  return [pageHeader("Not for this key", ["Its scopes do not allow this page. ", signInLink])];
}

/** @param {string} section */
function pageOf(section) {
  const page = PAGES.get(section);
  if (!page) return missingPage;
  return mayOpen(section) ? page : closedPage;
}

/** @returns {Promise<string>} Why the link's key was refused, if it was. */
async function signInFromLink() {
  const encodedKey = location.hash.slice(KEY_LINK.length);
  history.replaceState(null, "", "#/broadcasts");
  root.replaceChildren(h("main", {}, empty("Signing in…")));
  try {
    await signIn(decodeURIComponent(encodedKey));
    return "";
  } catch (error) {
    history.replaceState(null, "", "#/sign-in");
    return error instanceof URIError ? "The link's key is not whole. Type the key instead." : plainly(error);
  }
}

/** Signing in leads to the broadcasts, so a key that may not see them goes on to its own first page. */
function skipClosedHistory() {
  const { section, id } = readAddress();
  const [first] = openSections();
  if (section === "broadcasts" && !id && first && !mayOpen(section)) history.replaceState(null, "", `#/${first}`);
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const linkProblem = location.hash.startsWith(KEY_LINK) ? await signInFromLink() : "";
  if (signal.aborted) return;

  clearNotice();
  skipClosedHistory();
  const { section, id, query } = readAddress();
  const account = currentAccount();
  // After a refusal, another app must not take over the open page unnoticed.
  if (account && section !== "sign-in" && !lastRefusal()) {
    const content = pageOf(section)({ account, id, query, signal });
    root.replaceChildren(shell(account, section, content));
  } else {
    root.replaceChildren(signInPage(linkProblem));
  }
  document.title = `${document.querySelector("h1")?.textContent} · Fanfare`;
  scrollTo(0, 0);
  // No page loads, so a keyboard or a screen reader must be taken to the new content.
  focusHeading();
  document.getElementById("key")?.focus();
}

addEventListener("click", ignoreSecondClick, { capture: true });
addEventListener("keydown", ignoreHeldEnter, { capture: true });
// Unlike `hashchange`, this also tells of a step between two entries that differ only in their secret.
addEventListener("popstate", show);
document.body.replaceChildren(root);
show();
