// Providers that take a while to answer, played by the sandbox, which checks and decrypts every message.

import { EVERYONE } from "../audience.js";
import { broadcast } from "../client.js";
import { medians, printTable } from "../report.js";
import { nodePeer, startPeer } from "../senders.js";

const LATENCY_MS = 50;
const SERVICES = ["fcm", "push", "apns"];
const RECIPIENTS = 2100;
/** The loop takes the same time for each, and would need two minutes for all. */
const LOOP_RECIPIENTS = 210;

/** @type {import("../main.js").Section} */
export async function latency(rig) {
  const { call } = rig.sandbox;
  const { urls, browser_keys: keys } = await call("GET", "/");
  /** @type {import("../audience.js").Audience} */
  const audience = { channels: ["fcm", "webpush", "apns"], size: rig.scaled(RECIPIENTS) };
  audience.browser = { url: urls.push, keys };
  for (const service of SERVICES) await call("PUT", `/faults/${service}`, { latency_ms: LATENCY_MS });

  /**
   * @param {number} size
   * @param {() => Promise<number>} send
   */
  const counted = async (size, send) => {
    await call("DELETE", "/calls");
    const seconds = await send();
    const counts = await call("GET", "/counts");
    const accepted = SERVICES.reduce((sum, service) => sum + counts[service].accepted, 0);
    if (accepted !== size) throw new Error(`the sandbox accepted ${accepted}, not ${size}`);
    return { size, seconds, rate: size / seconds };
  };
  const runFanfare = () =>
    rig.scope(async (stack) => {
      const node = await rig.node(stack, "SQLite", audience, rig.toSandbox);
      return counted(audience.size, () => broadcast(node, { topics: [EVERYONE] }, audience.size));
    });
  const [fanfare] = await medians(rig.rounds, [runFanfare]);

  const payload = await rig.payloadFile(await rig.drafts(rig.toSandbox));
  const peer = { name: "A loop that awaits each call (run once)", command: nodePeer("loop"), payload, levels: [1] };
  const fewer = { ...audience, size: rig.scaled(LOOP_RECIPIENTS) };
  const loop = await rig.scope(async (stack) => counted(fewer.size, (await startPeer(rig, stack, peer, fewer, 1)).send));

  printTable(
    `All three channels answering after ${LATENCY_MS} ms`,
    ["Sender", "Recipients", "Seconds", "Messages a second"],
    [
      ["Fanfare", fanfare.size, fanfare.seconds, fanfare.rate],
      [peer.name, loop.size, loop.seconds, loop.rate],
    ],
  );
  const measure = `Time a message at ${LATENCY_MS} ms against the loop's`;
  return [{ measure, value: loop.rate / fanfare.rate, most: 1 / 100, unit: "×" }];
}
