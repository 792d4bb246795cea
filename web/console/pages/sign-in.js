// Asks for an API key, which selects the app.

import { go } from "../lib/address.js";
import { Alert } from "../lib/alert.js";
import { signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { currentAccount, lastRefusal, useAccount } from "../lib/session.js";
import { button, field, oneAtATime } from "../lib/widgets.js";
import { brand } from "../parts/shell.js";

/** @import { Account } from "../lib/types.js" */

/** @param {Account} account */
function returnTo(account) {
  useAccount(account);
  go("#/broadcasts");
}

/** Goes on to the page that a link asked for, or that a refused key interrupted. @param {string} key */
async function signInAndContinue(key) {
  const refusal = lastRefusal();
  await signIn(key);
  const page = refusal && refusal.app === currentAccount()?.name ? refusal.page : location.hash;
  go(page.startsWith("#/") && page !== "#/sign-in" ? page : "#/broadcasts");
}

/** @param {string} linkProblem Why the key in a link did not work, if there was one. */
export function signInPage(linkProblem) {
  const alert = new Alert();
  const refusal = lastRefusal();
  if (linkProblem) {
    alert.show(linkProblem);
  } else if (refusal) {
    alert.show(`The service no longer accepts the key of “${refusal.app}”. It has been revoked, or has expired.`);
  }
  const key = h("input", { id: "key", type: "password", required: true, autocomplete: "current-password" });
  const submit = h("button", { class: "primary" }, "Sign in");
  const onsubmit = oneAtATime(submit, () => alert.attempt(() => signInAndContinue(key.value.trim())));
  const account = currentAccount();
  return h("main", { class: "sign-in" },
    brand(),
    h("form", { class: "card", onsubmit, oninput: () => alert.clear() },
      h("h1", {}, account && !refusal ? "Add an app" : "Sign in"),
      field("API key", key, "The key selects the app. It stays in this tab, until you close it."),
      alert.element,
      submit),
    account
      ? button(`Back to ${account.name}`, () => returnTo(account))
      : h("small", {}, "It is your ", h("code", {}, "api_key"), " setting, or the key shown at the first start."));
}
