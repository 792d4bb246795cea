import { signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { currentAccount, go } from "../lib/session.js";
import { Alert, field, oneAtATime } from "../lib/widgets.js";
import { brand } from "../parts/shell.js";

/** @param {string} refusal Why the key in a link did not work, if there was one. */
export function signInPage(refusal) {
  const alert = new Alert();
  alert.show(refusal);
  const key = h("input", { id: "key", type: "password", required: true, autocomplete: "current-password" });
  const submit = h("button", { class: "primary" }, "Sign in");
  const onsubmit = oneAtATime(submit, () => alert.attempt(async () => {
    await signIn(key.value.trim());
    go(location.hash.startsWith("#/") && location.hash !== "#/sign-in" ? location.hash : "#/broadcasts");
  }));
  const account = currentAccount();
  return h("main", { class: "sign-in" },
    brand(),
    h("form", { class: "card", onsubmit },
      h("h1", {}, account ? "Add an app" : "Sign in"),
      field("API key", key, "The key selects the app. It stays in this tab, until you close it."),
      alert.element,
      submit),
    account
      ? h("a", { href: "#/broadcasts" }, `Back to ${account.name}`)
      : h("small", {}, "It is your ", h("code", {}, "api_key"), " setting, or the key shown at the first start."));
}
