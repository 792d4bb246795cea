// One measured send, by Fanfare or by a peer. The meters run from the order to send until the sink has counted it all.

import { join } from "node:path";
import { createInterface } from "node:readline";
import { EVERYONE } from "./audience.js";
import { CALLERS, broadcast } from "./client.js";
import { cpuMeter, peakMebibytes } from "./usage.js";

/**
 * @typedef {import("./rig.js").Rig} Rig
 * @typedef {import("./audience.js").Audience} Audience
 * @typedef {import("../lib/stack.js").Program} Program
 * @typedef {{ cpu: number, rate: number, memory: number, sinkLoad: number }} Cost
 *
 * @typedef {object} Peer
 * @property {string} name
 * @property {string[]} command Without the four arguments of peers/protocol.js.
 * @property {string} payload A file.
 * @property {number[]} levels Of concurrency, to choose from.
 * @property {boolean} [warmsUp] It sends once unmeasured, since compiling would weigh on so few messages.
 * @property {boolean} [isFloor] It runs as a child, whose memory cannot be read.
 */

export const COST_HEADS = ["CPU µs a message", "Messages a second", "Peak MiB", "Sink's CPU, % of a core"];

/** @param {Cost} cost */
export const costCells = ({ cpu, rate, memory, sinkLoad }) => [cpu, rate, memory, sinkLoad];

/** @param {string} name */
export const nodePeer = (name) => [process.execPath, join(import.meta.dirname, "peers", `${name}.js`)];

/**
 * @param {Rig} rig
 * @param {Program[]} senders
 * @param {number} size
 * @param {() => Promise<number>} send Answers its seconds.
 * @returns {Promise<Cost>}
 */
export async function measure({ sink }, senders, size, send) {
  const cpu = cpuMeter(senders);
  const sinkCpu = cpuMeter([sink.program]);
  const seconds = await send();
  await sink.confirm(size);
  return {
    cpu: (cpu() * 1e6) / size,
    rate: size / seconds,
    memory: Math.max(...senders.map(peakMebibytes)),
    sinkLoad: (sinkCpu() * 100) / seconds,
  };
}

/**
 * @param {Rig} rig
 * @param {Audience} audience
 * @param {string} [binary]
 */
export function measureFanfare(rig, audience, binary) {
  return rig.scope(async (stack) => {
    const node = await rig.node(stack, "SQLite", audience, {}, binary);
    return measure(rig, [node], audience.size, () => broadcast(node, { topics: [EVERYONE] }, audience.size));
  });
}

/**
 * Starts a peer and lets it load its input. `send` answers its seconds, and throws unless all were accepted.
 * @param {Rig} rig
 * @param {import("../lib/stack.js").Stack} stack
 * @param {Peer} peer
 * @param {Audience} audience
 * @param {number} level
 */
export async function startPeer(rig, stack, { name, command, payload }, audience, level) {
  const args = [...command.slice(1), await rig.file(audience), rig.toSink.FANFARE_CA_FILE, payload, `${level}`];
  const program = await stack.start(command[0], args, /^ready$/);
  const { stdin, stdout } = /** @type {import("node:child_process").ChildProcessWithoutNullStreams} */ (program.child);
  const lines = createInterface({ input: stdout })[Symbol.asyncIterator]();
  const send = async () => {
    const began = performance.now();
    stdin.write("go\n");
    const { value } = await lines.next();
    if (value === `sent ${audience.size}`) return (performance.now() - began) / 1000;
    throw new Error(`${name} did not send ${audience.size}:\n${program.lines.join("\n")}`);
  };
  return { program, send };
}

/**
 * @param {Rig} rig
 * @param {Peer} peer
 * @param {Audience} audience
 * @param {number} level
 */
export function measurePeer(rig, peer, audience, level) {
  return rig.scope(async (stack) => {
    const { program, send } = await startPeer(rig, stack, peer, audience, level);
    if (peer.warmsUp) await measure(rig, [program], audience.size, send);
    const cost = await measure(rig, [program], audience.size, send);
    return peer.isFloor ? { ...cost, memory: NaN } : cost;
  });
}

/** firebase-admin's `send()`, with a text for each call, and the tokens that it is measured on. @param {Rig} rig */
export async function firebaseSend(rig) {
  const command = nodePeer("firebase-send");
  const payload = await rig.payloadFile(await rig.drafts(rig.toSink));
  const peer = { name: "firebase-admin's send()", command, payload, levels: [CALLERS], warmsUp: true };
  return { peer, tokens: rig.audience("fcm", 8000) };
}
