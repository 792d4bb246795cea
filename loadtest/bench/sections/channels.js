// Fanfare against its peers and an earlier binary, one channel at a time.

import { token } from "../audience.js";
import { medians, printLeftOut, printTable, shown } from "../report.js";
import { COST_HEADS, costCells, measureFanfare, measurePeer, nodePeer } from "../senders.js";

/**
 * @typedef {import("../rig.js").Rig} Rig
 * @typedef {import("../senders.js").Peer & { size: number }} Peer Its size is as small as gives a steady figure.
 * @typedef {import("../audience.js").Audience} Audience
 */

const TRIAL_SHARE = 0.5;
const CRATE_VARIABLE = "FANFARE_TEST_WEB_PUSH_CRATE";

/**
 * The concurrency at which a peer takes least CPU time, in a trial on part of the audience.
 * @param {Rig} rig
 * @param {Peer} peer
 * @param {Audience} audience
 */
async function bestLevel(rig, peer, audience) {
  const trial = { ...audience, size: Math.ceil(audience.size * TRIAL_SHARE) };
  /** @type {number[]} */
  const costs = [];
  for (const level of peer.levels) costs.push((await measurePeer(rig, { ...peer, warmsUp: false }, trial, level)).cpu);
  console.error(`  ${peer.name}: ${peer.levels.map((level, at) => `${shown(costs[at])} µs at ${level}`).join(", ")}`);
  return peer.levels[costs.indexOf(Math.min(...costs))];
}

/**
 * @param {Rig} rig
 * @param {string} title
 * @param {Audience} audience
 * @param {Peer[]} peers
 * @returns {Promise<{ shares: number[], targets: import("../report.js").Target[] }>} Fanfare's CPU time as a share of
 *   each peer's, and its targets against the earlier binary.
 */
async function compare(rig, title, audience, peers) {
  const senders = rig.binaries.map(({ name, path }) => {
    return { name, size: audience.size, run: () => measureFanfare(rig, audience, path) };
  });
  for (const peer of peers) {
    const fewer = { ...audience, size: rig.scaled(peer.size) };
    const level = await bestLevel(rig, peer, fewer);
    const name = `${peer.name}, ${level} ${peer.isFloor ? "× 100 " : ""}at once`;
    senders.push({ name, size: fewer.size, run: () => measurePeer(rig, peer, fewer, level) });
  }
  const costs = await medians(rig.rounds, senders.map(({ run }) => run));
  const rows = senders.map(({ name, size }, index) => [name, size, ...costCells(costs[index])]);
  printTable(title, ["Sender", "Recipients", ...COST_HEADS], rows);
  const shares = costs.slice(rig.binaries.length).map(({ cpu }) => costs[0].cpu / cpu);
  if (!rig.against) {
    printLeftOut(`${title} against an earlier binary`, "--against");
    return { shares, targets: [] };
  }
  const [now, earlier] = costs;
  const ratios = { "CPU time": now.cpu / earlier.cpu, "peak memory": now.memory / earlier.memory };
  const targets = Object.entries(ratios).map(([what, value]) => {
    return { measure: `${title}, ${what} against the earlier binary's`, value, most: 1.05, unit: "×" };
  });
  return { shares, targets };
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
  const command = nodePeer("h2load");
  return { name: "h2load (the floor)", command, payload, size: 100_000, levels: [1, 10], isFloor: true };
}

/** @type {import("../main.js").Section} */
export async function fcm(rig) {
  const drafts = await rig.drafts(rig.toSink);
  const [{ url, headers, message }, payload] = [drafts.fcm, await rig.payloadFile(drafts)];
  const command = nodePeer("firebase-admin");
  const { shares, targets } = await compare(rig, "FCM", rig.audience("fcm", 200_000), [
    { name: "firebase-admin multicasts", command, payload, size: 20_000, levels: [1, 4, 8, 16], warmsUp: true },
    await floor(rig, url, headers, { message: { token: token(0, "base64url"), ...message } }),
  ]);
  const measure = "FCM, CPU time against firebase-admin's multicast";
  return [...targets, { measure, value: shares[0], most: 1 / 5, aim: 1 / 10, unit: "×" }];
}

/** @type {import("../main.js").Section} */
export async function webpush(rig) {
  const payload = await rig.payloadFile((await rig.drafts(rig.toSink)).webpush.message);
  const command = nodePeer("web-push");
  const crate = process.env[CRATE_VARIABLE];
  const common = { payload, size: 3000, levels: [10, 50, 200] };
  const { shares, targets } = await compare(rig, "Web Push", rig.audience("webpush", 50_000), [
    { ...common, name: "web-push (npm)", command, warmsUp: true },
    { ...common, name: "web-push (npm) signing once", command: [...command, "--sign-once"], warmsUp: true },
    ...(crate ? [{ ...common, name: "web-push (crate) signing once", command: [crate] }] : []),
  ]);
  if (!crate) printLeftOut("the web-push crate", CRATE_VARIABLE);
  const [usual, signedOnce] = shares;
  const measure = "Web Push, CPU time against npm web-push's";
  return [
    ...targets,
    { measure, value: usual, most: 1 / 6, unit: "×" },
    { measure: `${measure} when it signs once`, value: signedOnce, most: 1 / 6, unit: "×" },
  ];
}

/** @type {import("../main.js").Section} */
export async function apns(rig) {
  const { url, headers, message } = (await rig.drafts(rig.toSink)).apns;
  const peer = await floor(rig, url + token(0, "hex"), headers, message);
  return (await compare(rig, "APNs", rig.audience("apns", 200_000), [peer])).targets;
}
