// Administrative commands to a mongod on loopback. The few that the load tests need do not justify a driver.

import { connect } from "node:net";

const OP_MSG = 2013;
/** A message's header, its flags and its section's kind. */
const HEAD_BYTES = 21;
const DEADLINE_MS = 60_000;
const TYPES = { double: 1, string: 2, document: 3, array: 4, binary: 5, boolean: 8, int32: 16 };
/** @type {Record<number, number>} By type, for those of a fixed size. */
const VALUE_BYTES = { 1: 8, 7: 12, 8: 1, 9: 8, 10: 0, 16: 4, 17: 8, 18: 8 };

/** @param {number} value */
function int32(value) {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32LE(value);
  return bytes;
}

/**
 * @param {object} document Of whole numbers, strings, arrays and objects.
 * @returns {Buffer}
 */
function encode(document) {
  const members = Object.entries(document).flatMap(([name, value]) => {
    const head = (/** @type {number} */ type) => Buffer.from(`${String.fromCharCode(type)}${name}\0`);
    if (typeof value === "number") return [head(TYPES.int32), int32(value)];
    if (typeof value === "object") return [head(Array.isArray(value) ? TYPES.array : TYPES.document), encode(value)];
    return [head(TYPES.string), int32(Buffer.byteLength(value) + 1), Buffer.from(`${value}\0`)];
  });
  const body = Buffer.concat([...members, Buffer.of(0)]);
  return Buffer.concat([int32(body.length + 4), body]);
}

/**
 * @param {Buffer} bytes
 * @returns {Record<string, number | string | boolean>} The top level's doubles, strings and booleans.
 */
function decode(bytes) {
  /** @type {ReturnType<typeof decode>} */
  const members = {};
  for (let at = 4; bytes[at]; ) {
    const type = bytes[at];
    const start = bytes.indexOf(0, at) + 1;
    const name = bytes.toString("utf8", at + 1, start - 1);
    const uncounted = { [TYPES.string]: 4, [TYPES.binary]: 5 }[type] ?? 0;
    at = start + (VALUE_BYTES[type] ?? bytes.readInt32LE(start) + uncounted);
    if (type === TYPES.double) members[name] = bytes.readDoubleLE(start);
    if (type === TYPES.string) members[name] = bytes.toString("utf8", start + 4, at - 1);
    if (type === TYPES.boolean) members[name] = bytes[start] === 1;
  }
  return members;
}

/**
 * Throws unless the server answers `ok`.
 * @param {{ port: number }} mongod
 * @param {object} command
 */
export async function adminCommand({ port }, command) {
  const body = encode({ ...command, $db: "admin" });
  const socket = connect({ host: "127.0.0.1", port, signal: AbortSignal.timeout(DEADLINE_MS) });
  socket.write(Buffer.concat([...[HEAD_BYTES + body.length, 1, 0, OP_MSG, 0].map(int32), Buffer.of(0), body]));
  let received = Buffer.alloc(0);
  for await (const chunk of socket) {
    received = Buffer.concat([received, chunk]);
    if (received.length < HEAD_BYTES || received.length < received.readInt32LE()) continue;
    const reply = decode(received.subarray(HEAD_BYTES));
    if (reply.ok !== 1) throw new Error(`${Object.keys(command)[0]}: ${reply.codeName}: ${reply.errmsg}`);
    return reply;
  }
  throw new Error(`mongod hung up on ${Object.keys(command)[0]}`);
}
