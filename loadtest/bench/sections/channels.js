// Fanfare against its peers, one channel at a time.

import { token } from "../audience.js";
import { medians, printTable, shown } from "../report.js";
import { COST_HEADS, costCells, cratePeer, measureFanfare, measurePeer, nodePeer } from "../senders.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {import("../senders.js").Peer} Peer
 * @typedef {import("../audience.js").Audience} Audience
 */

const TRIAL_SHARE = 0.1;

/**
 * The concurrency at which a peer takes least CPU time, in a trial on part of the audience.
 * @param {Rig} rig
 * @param {Peer} peer
 * @param {Audience} audience
 */
async function bestLevel(rig, peer, audience) {
  const trial = { ...audience, size: Math.ceil(audience.size * (peer.isFloor ? 1 : TRIAL_SHARE)) };
  /** @type {number[]} */
  const costs = [];
  for (const level of peer.levels) costs.push((await measurePeer(rig, peer, trial, level)).cpu);
  console.error(`  ${peer.name}: ${peer.levels.map((level, at) => `${shown(costs[at])} µs at ${level}`).join(", ")}`);
  return peer.levels[costs.indexOf(Math.min(...costs))];
}

/**
 * @param {Rig} rig
 * @param {string} title
 * @param {Audience} audience
 * @param {Peer[]} peers
 * @returns {Promise<number[]>} Fanfare's CPU time as a share of each peer's.
 */
async function compare(rig, title, audience, peers) {
  const [names, runs] = [["Fanfare"], [() => measureFanfare(rig, audience)]];
  for (const peer of peers) {
    const level = await bestLevel(rig, peer, audience);
    names.push(`${peer.name}, ${level} ${peer.isFloor ? "× 100 " : ""}at once`);
    runs.push(() => measurePeer(rig, peer, audience, level));
  }
  const costs = await medians(rig.rounds, runs);
  const rows = costs.map((cost, index) => [names[index], ...costCells(cost)]);
  printTable(`${title}, ${shown(audience.size)} recipients`, ["Sender", ...COST_HEADS], rows);
  return costs.slice(1).map(({ cpu }) => costs[0].cpu / cpu);
}

/**
 * @param {Rig} rig
 * @param {string} url
 * @param {Record<string, string>} headers
 * @param {object} body
 * @returns {Promise<Peer>}
 */
async function floor(rig, url, headers, body) {
  const payload = await rig.payloadFile({ url, headers, bodyFile: await rig.payloadFile(body) });
  return { name: "h2load (the floor)", command: nodePeer("h2load"), payload, levels: [1, 10], isFloor: true };
}

/** @type {import("../main.js").Section} */
export async function fcm(rig) {
  const drafts = await rig.drafts(rig.toSink);
  const [{ url, headers, message }, payload] = [drafts.fcm, await rig.payloadFile(drafts)];
  const [value] = await compare(rig, "FCM", rig.audience("fcm", 200_000), [
    { name: "firebase-admin multicasts", command: nodePeer("firebase-admin"), payload, levels: [1, 4, 8, 16] },
    await floor(rig, url, headers, { message: { token: token(0, "base64url"), ...message } }),
  ]);
  return [{ measure: "FCM, CPU time against firebase-admin's", value, most: 1 / 5, unit: "×" }];
}

/** @type {import("../main.js").Section} */
export async function webpush(rig) {
  const payload = await rig.payloadFile((await rig.drafts(rig.toSink)).webpush.message);
  const [command, levels] = [nodePeer("web-push"), [10, 50, 200]];
  const [usual, signedOnce] = await compare(rig, "Web Push", rig.audience("webpush", 50_000), [
    { name: "web-push (npm)", command, payload, levels },
    { name: "web-push (npm) signing once", command: [...command, "--sign-once"], payload, levels },
    { name: "web-push (crate) signing once", command: cratePeer(rig), payload, levels },
  ]);
  const measure = "Web Push, CPU time against npm web-push's";
  return [
    { measure, value: usual, most: 1 / 6, unit: "×" },
    { measure: `${measure} when it signs once`, value: signedOnce, most: 1 / 6, unit: "×" },
  ];
}

/** @type {import("../main.js").Section} */
export async function apns(rig) {
  const { url, headers, message } = (await rig.drafts(rig.toSink)).apns;
  const peer = await floor(rig, url + token(0, "hex"), headers, message);
  await compare(rig, "APNs", rig.audience("apns", 200_000), [peer]);
  return [];
}
