// The webhooks, each with its backlog, its last error and a button that tests it.

import { Alert } from "../lib/alert.js";
import { api, pathIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment, number } from "../lib/format.js";
import { clearNotice, showNotice } from "../lib/notice.js";
import { badge, empty, pageHeader, prose, rowButton, table } from "../lib/widgets.js";
import { sentence } from "../lib/wording.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Page, Webhook } from "../lib/types.js" */

const REFRESH_MS = 2000;

/** @param {Webhook} webhook */
function stateCell({ disabled, last_error: error, last_error_at: failed, last_success_at: succeeded }) {
  const cause = error && h("small", {}, failed && `${moment(failed)}: `, prose(sentence(error)));
  if (disabled) {
    return [badge("failing", "Switched off"), cause, h("small", {}, "It gets no calls until a test succeeds.")];
  }
  if (error) return [badge("failing"), cause];
  if (succeeded) return [badge("success", "Working"), h("small", {}, `Last call ${moment(succeeded)}`)];
  return "No event yet";
}

/** @type {Page} */
export function webhooksPage({ signal }) {
  const alert = new Alert();
  /** The names of those whose test is under way. @type {Set<string>} */
  const testing = new Set();
  /** The webhook whose failed test the alert tells of. */
  let failedTest = "";

  /** @param {string} name */
  async function callReceiver(name) {
    const { ok, status, error } = await api("POST", `${pathIn("webhooks", name)}/test`, { signal });
    testing.delete(name);
    await list.load();
    if (ok) return showNotice(`“${name}” took the test, and answered ${status}.`);
    failedTest = name;
    alert.show(`The test of “${name}” failed. ${sentence(error)}`);
  }

  /** @param {string} name */
  async function test(name) {
    if (testing.has(name)) return;
    testing.add(name);
    failedTest = "";
    clearNotice();
    list.load();
    await alert.attempt(() => callReceiver(name));
    testing.delete(name);
  }

  /** @param {Webhook} webhook */
  function row(webhook) {
    const { name, oldest_at: oldest } = webhook;
    const waiting = [badge("pending", "Testing…"), h("small", {}, "A receiver that hangs takes a while to time out.")];
    return [
      [h("strong", {}, name), h("small", { class: "value" }, webhook.url), h("small", {}, webhook.events.join(", "))],
      h("span", { class: "prose" }, testing.has(name) ? waiting : stateCell(webhook)),
      [number(webhook.backlog), h("small", {}, oldest && `Since ${moment(oldest)}`)],
      rowButton("Send a test", name, () => test(name)),
    ];
  }

  /** @param {Webhook[]} items */
  function render(items) {
    if (items.some((webhook) => webhook.name === failedTest && !webhook.last_error)) {
      failedTest = "";
      alert.clear();
    }
    if (items.length > 0) return table(["Webhook", "State", "#Backlog", ""], items.map(row));
    return empty("No webhooks", "Add one to the settings, under [webhooks.NAME], and restart.");
  }

  /** @type {PagedList<Webhook>} */
  const list = new PagedList({ path: "webhooks", limit: 100, render, signal });
  list.keepFresh(REFRESH_MS);
  return [
    pageHeader("Webhooks", "Your own services, which are told of dead devices, ended broadcasts and outages."),
    alert.element,
    h("section", { class: "card" }, list.element),
  ];
}
