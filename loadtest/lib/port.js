// Ports for servers that cannot be told to choose their own, or that start again at the same address.
// `tests/it/support/port.rs` does the same.

import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";

// The system hands out only higher ports. So nothing that listens on port 0, and no outgoing connection, can take one of
// these while its server is starting or is down. Browsers and `fetch` refuse some lower ones.
const FIRST_PORT = 11_000;
const END_OF_PORTS = 30_000;
const TRIES = 100;

/**
 * Returns a TCP port on loopback that no other test gets while this process lives.
 * @returns {Promise<number>}
 */
export async function reservePort() {
  for (let tried = 0; tried < TRIES; tried++) {
    const port = randomInt(FIRST_PORT, END_OF_PORTS);
    if (await reserveIfFree(port)) return port;
  }
  throw new Error("no port is free");
}

/**
 * @param {number} port
 * @returns {Promise<boolean>}
 */
async function reserveIfFree(port) {
  // The UDP port of the same number is the lock, because it works across processes.
  const lock = createSocket("udp4").unref();
  try {
    await once(lock.bind(port, "127.0.0.1"), "listening");
    const probe = createServer().listen(port, "127.0.0.1");
    await once(probe, "listening");
    await once(probe.close(), "close");
    return true;
  } catch {
    lock.close();
    return false;
  }
}
