// Makes a key, at most once, and shows its secret until the operator dismisses it.

import { api, newIdempotencyKey } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { dataChanged } from "../lib/events.js";
import { Problem, hasCode, mayHaveArrived } from "../lib/problem.js";
import { forget, recall, remember } from "../lib/session.js";
import { parseCeiling, parseInstant, parseNames } from "../lib/typed.js";
import { button, card, field, textInput } from "../lib/widgets.js";

/** @typedef {{ id: string, name: string, key: string }} Secret */

const SCOPES = {
  send: "Send, and read and steer its own broadcasts",
  attributes: "Choose recipients by attributes, personalise texts, and list attributes",
  read: "Read all broadcasts, daily figures and destinations",
  register: "Register devices, and change users",
  subscribers: "Read, import, export and erase devices and users",
  admin: "Everything",
};

/**
 * The service cannot show a secret again, so the tab keeps it through a reload.
 * @param {string} app
 * @returns {Secret[]}
 */
const secretsOf = (app) => recall(`secrets ${app}`) ?? [];

/** @param {string} app @param {string} id */
export function dismissSecret(app, id) {
  remember(`secrets ${app}`, secretsOf(app).filter((secret) => secret.id !== id));
}

/**
 * The idempotency key outlives the dialog and a reload, until the service has said what became of it.
 * @param {string} app
 * @param {object} body
 */
async function makeOnce(app, body) {
  const item = `unanswered key ${app}`;
  const earlier = recall(item);
  const idempotencyKey = earlier ?? newIdempotencyKey();
  remember(item, idempotencyKey);
  try {
    const { id, name, key } = await api("POST", "keys", { body, headers: { "idempotency-key": idempotencyKey } });
    remember(`secrets ${app}`, [{ id, name, key }, ...secretsOf(app)]);
    forget(item);
  } catch (error) {
    if (hasCode(error, "idempotency_key_reused")) {
      forget(item);
      throw new Problem("The earlier try that got no answer did make a key, with other details. Nobody has its secret, "
        + "so revoke it in the list. Choose “Make key” again to make this one.");
    }
    if (!earlier && !mayHaveArrived(error)) forget(item);
    throw error;
  }
}

/** @param {string} scope @param {string} meaning */
function scopeChoice(scope, meaning) {
  const box = h("input", { type: "checkbox", name: "scopes", value: scope });
  return h("label", {}, box, h("span", {}, h("strong", {}, scope), " ", h("small", {}, meaning)));
}

/** @param {string} app @returns {Promise<boolean>} Whether one was made. */
export function askForKey(app) {
  const nameInput = textInput("name");
  const choices = h("fieldset", { class: "checks upright", "aria-label": "Scopes" },
    Object.entries(SCOPES).map(([scope, meaning]) => scopeChoice(scope, meaning)));
  const categoriesInput = textInput("categories");
  const ceilingInput = textInput("max_recipients", { inputmode: "numeric", placeholder: "No limit" });
  const expiry = h("input", { name: "expires_at", type: "datetime-local", max: "9998-12-31T00:00" });

  async function act() {
    const name = nameInput.value.trim();
    if (!name) throw new Problem("Name the key.", { field: "name" });
    const scopes = [...choices.querySelectorAll("input")].filter((box) => box.checked).map((box) => box.value);
    if (scopes.length === 0) throw new Problem("Choose at least one scope.", { field: "scopes" });
    const categories = parseNames(categoriesInput.value);
    const ceiling = ceilingInput.value.trim();
    await makeOnce(app, {
      name,
      scopes,
      categories: categories.length > 0 ? categories : null,
      max_recipients: ceiling ? parseCeiling(ceiling) : undefined,
      expires_at: expiry.value ? parseInstant(expiry.value) : null,
    });
  }

  return ask({
    title: "New key",
    text: "Give it no more than its holder needs. It cannot be changed afterwards.",
    verb: "Make key",
    content: [
      field("Name", nameInput),
      choices,
      field("Only in categories", categoriesInput, "Separated by commas. Empty means any message."),
      field("Most recipients", ceilingInput, "Of one broadcast. A larger audience is sent nothing."),
      field("Expires", expiry, "Empty means never."),
    ],
    act,
  });
}

/** @param {string} app @param {Secret} secret */
function secretCard(app, { id, name, key }) {
  /** @param {Event} event */
  async function copy({ target }) {
    const isCopied = await navigator.clipboard.writeText(key).then(() => true, () => false);
    fill(/** @type {Element} */ (target), isCopied ? "Copied" : "Select it and copy it by hand");
  }

  function dismiss() {
    dismissSecret(app, id);
    dataChanged.announce();
  }

  return card(`The key “${name}”`,
    h("p", {}, "Copy it now. Once you dismiss it, sign out or close the tab, it cannot be shown again."),
    h("code", { class: "secret" }, key),
    h("div", { class: "actions", "data-key": id },
      // A page on plain HTTP has no clipboard.
      navigator.clipboard && button("Copy", copy),
      button("Dismiss", dismiss, { "aria-label": `Dismiss: ${name}` })));
}

/** @param {string} app @param {AbortSignal} signal */
export function secretCards(app, signal) {
  const element = h("div", { class: "stack" });
  const draw = () => fill(element, secretsOf(app).map((secret) => secretCard(app, secret)));
  dataChanged.listen(signal, draw);
  draw();
  return element;
}
