// One click that subscribes this browser and sends it a notification.

import { askPermission, startWorker, subscribeUnder } from "../../kit/fanfare.js";
import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { fill, h, icon } from "../lib/dom.js";
import { oneAtATime } from "../lib/widgets.js";
import { warningList } from "./warnings.js";

/** @import { Broadcast, Visit, Warning } from "../lib/types.js" */

/** @param {Visit["account"]} account @returns {Promise<{ id: string, warnings?: Warning[] }>} */
async function subscribe({ name, key }) {
  const app = encodeURIComponent(name);
  const { public_key: publicKey } = await api("GET", `public/${app}/webpush-key`, { key });
  // A scope holds one subscription, and each app has its own VAPID key.
  const registration = await startWorker("../kit/fanfare-sw.js", { scope: `../kit/console/${app}/` });
  const previous = (await registration.pushManager.getSubscription())?.endpoint;
  const subscription = await subscribeUnder(registration, publicKey);
  const body = { ...subscription.toJSON(), previous, locale: navigator.language };
  return api("POST", "subscriptions", { body, key });
}

/** @param {Visit} visit */
export function tryIt({ account, signal }) {
  const alert = new Alert();
  const warned = h("div", { class: "wide" });
  const status = h("p", { class: "muted", role: "status" });
  const rest = () => fill(status, "One click takes a real push through your browser's push service to this screen.");
  /** @type {Set<string>} */
  const arrived = new Set();
  /** @type {Broadcast | undefined} */
  let sent;

  function report() {
    if (!sent) return;
    let text = sent.stats.success ? "The push service has accepted it; waiting for it here." : "It is not sent yet.";
    if (sent.stats.failed) text = "The push service did not take it.";
    if (arrived.has(sent.id)) text = "It arrived. If you saw nothing, check your system's notification settings.";
    fill(status, `${text} `, h("a", { href: `#/broadcasts/${sent.id}` }, "See the delivery"));
  }

  async function run() {
    sent = undefined;
    fill(warned);
    fill(status, "Waiting for your permission…");
    await askPermission();
    fill(status, "Subscribing this browser…");
    const { id, warnings = [] } = await subscribe(account);
    fill(status, "Sending…");
    const notification = { title: "Hello from Fanfare", body: "This browser is subscribed." };
    const body = { audience: { subscriptions: [id] }, notification, ttl: 300 };
    sent = await api("POST", "broadcasts", { body, query: { wait: 10 }, key: account.key });
    fill(warned, warningList([...warnings, ...(sent?.warnings ?? [])]));
    report();
  }

  navigator.serviceWorker?.addEventListener("message", ({ data }) => {
    arrived.add(data?.broadcast);
    report();
  }, { signal });
  const start = h("button", { class: "primary" }, "Send this browser a test");
  start.addEventListener("click", oneAtATime(start, async () => {
    await alert.attempt(run);
    if (!sent) rest();
  }));
  rest();
  return h("section", { class: "card try-it" },
    h("span", { class: "tile" }, icon("bell")),
    h("div", {}, h("h2", {}, "Subscribe this browser and see it work"), status),
    start,
    warned,
    alert.element);
}
