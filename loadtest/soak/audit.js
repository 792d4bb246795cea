// Holds one broadcast's stats and deliveries against the calls that the sandbox received for it. No I/O.

/**
 * @typedef {{ at: number, service: string, name: string, status: number }} Call
 * @typedef {{ subscription: string, channel: string, outcome: string, reason?: string, attempts: number }} Delivery
 * @typedef {{ lost: string[], miscounts: string[], refusedTwice: number }} Findings
 */

/** @param {Call} call */
export const isAccepted = ({ status }) => status >= 200 && status < 300;

/** @param {Call[]} calls */
export const byRecipient = (calls) => Map.groupBy(calls, ({ service, name }) => `${service}/${name}`);

/**
 * The outcome or reason that is due to a recipient, and the answers that would bear it out.
 * @param {string} recipient
 * @returns {[string, number[]]}
 */
function due(recipient) {
  if (recipient.includes("/gone")) return ["gone", [404, 410]];
  // APNs gives the same answer to a good token in the wrong environment.
  if (recipient.includes("/malformed")) {
    return [recipient.startsWith("apns") ? "credentials" : "invalid_address", [400, 404]];
  }
  return ["success", [200, 201]];
}

/**
 * @param {string} scope
 * @param {any} stats
 * @param {Delivery[]} deliveries
 */
function compareStats(scope, stats, deliveries) {
  const count = (/** @type {string} */ outcome) => deliveries.filter((each) => each.outcome === outcome).length;
  /** @type {Record<string, number>} */
  const listed = {
    ...Object.fromEntries(["success", "failed", "cancelled", "pending"].map((outcome) => [outcome, count(outcome)])),
    total: deliveries.length,
    attempts: deliveries.reduce((sum, { attempts }) => sum + attempts, 0),
    gone_410: deliveries.filter(({ reason }) => reason === "gone").length,
  };
  for (const { outcome, reason } of deliveries) {
    if (outcome === "failed") listed[`${reason}`] = (listed[`${reason}`] ?? 0) + 1;
  }
  const { failures, ...totals } = stats ?? {};
  const stated = { ...totals, ...failures };
  const differing = Object.keys({ ...listed, ...failures }).filter((name) => listed[name] !== stated[name]);
  return differing.map((name) => `${scope}.${name} is ${stated[name]}, and the deliveries give ${listed[name]}`);
}

/**
 * @param {import("./traffic.js").Sent} sent
 * @param {Delivery[]} deliveries
 * @param {Call[]} calls
 * @returns {Findings}
 */
export function audit({ view, recipients, complaints }, deliveries, calls) {
  const miscounts = [...complaints, ...compareStats("stats", view.stats, deliveries)];
  for (const [channel, its] of Map.groupBy(deliveries, ({ channel }) => channel)) {
    miscounts.push(...compareStats(`channels.${channel}`, view.channels[channel], its));
  }
  if (view.state !== "finished") miscounts.push(`it is ${view.state}, not finished`);
  if (deliveries.length !== recipients.size) {
    miscounts.push(`it has ${deliveries.length} deliveries for ${recipients.size} recipients`);
  }

  const ledger = new Map(deliveries.map((each) => [each.subscription, each]));
  const received = byRecipient(calls);
  /** @type {Findings} */
  const findings = { lost: [], miscounts, refusedTwice: 0 };
  for (const [id, recipient] of recipients) {
    const delivery = ledger.get(id);
    const answers = (received.get(recipient) ?? []).map(({ status }) => status);
    received.delete(recipient);
    const recorded = delivery?.outcome === "failed" ? delivery.reason : delivery?.outcome;
    const [expected, proof] = due(recipient);
    const wasReached = answers.some((status) => proof.includes(status));
    if (wasReached && recorded === expected) continue;
    // A call is repeated only once with a fresh token, so a second refusal is a true outcome.
    if (recorded === "credentials" && answers.filter((status) => status === 401).length >= 2) {
      findings.refusedTwice++;
      continue;
    }
    const words = `${recipient} was answered [${answers}] and is recorded as ${JSON.stringify(delivery)}`;
    (wasReached ? miscounts : findings.lost).push(words);
  }
  for (const stranger of received.keys()) miscounts.push(`${stranger} was called, and is not in the audience`);
  return findings;
}
