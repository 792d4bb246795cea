import { Alert } from "../lib/alert.js";
import { api, pathIn } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment, number } from "../lib/format.js";
import { Problem, sentence } from "../lib/problem.js";
import { poll } from "../lib/timing.js";
import { badge, empty, oneAtATime, pageHeader, prose, table } from "../lib/widgets.js";
import { PagedList } from "../parts/paged-list.js";

/** @import { Page, Webhook } from "../lib/types.js" */

const REFRESH_MS = 2000;

/** @param {Webhook} webhook */
function condition({ last_error: error, last_error_at: failed, last_success_at: succeeded }) {
  if (error) return [badge("failing"), h("small", {}, `${moment(failed ?? "")}: `, prose(sentence(error)))];
  return succeeded ? [badge("success", "Working"), h("small", {}, `Last call ${moment(succeeded)}`)] : "No event yet";
}

/** @type {Page} */
export function webhooksPage({ signal }) {
  const [alert, notice] = [new Alert(), h("p", { class: "notice", role: "status" })];

  /** @param {string} name */
  async function test(name) {
    fill(notice);
    const { ok, status, error } = await api("POST", `${pathIn("webhooks", name)}/test`, { signal });
    list.load();
    if (!ok) throw new Problem(`The test of “${name}” failed: ${error}`);
    fill(notice, `“${name}” took the test, and answered ${status}.`);
  }

  /** @param {Webhook} item */
  function row(item) {
    const start = h("button", { type: "button", class: "small", "aria-label": `Send a test: ${item.name}` }, "Send a test");
    start.addEventListener("click", oneAtATime(start, () => alert.attempt(() => test(item.name))));
    return [
      [h("strong", {}, item.name), h("small", { class: "value" }, item.url), h("small", {}, item.events.join(", "))],
      h("span", { class: "prose" }, condition(item)),
      [number(item.backlog), h("small", {}, item.oldest_at && `Since ${moment(item.oldest_at)}`)],
      start,
    ];
  }

  /** @param {Webhook[]} items */
  function render(items) {
    if (items.length > 0) return table(["Webhook", "State", "#Backlog", ""], items.map(row));
    return empty("No webhooks", "Add one to the settings, under [webhooks.NAME], and restart.");
  }

  /** @type {PagedList<Webhook>} */
  const list = new PagedList("webhooks", () => ({}), render, signal);
  poll(signal, REFRESH_MS, () => list.load());
  return [
    pageHeader("Webhooks", "Your own services, which are told of dead devices, ended broadcasts and outages."),
    notice,
    alert.element,
    h("section", { class: "card" }, list.element),
  ];
}
