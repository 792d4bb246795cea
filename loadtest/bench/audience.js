// The subscriptions that every sender gets, written to files row by row.

import { createECDH, hash, randomBytes } from "node:crypto";
import { createWriteStream } from "node:fs";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";

export const EVERYONE = "news";
export const FEW = "few";
export const FEW_MEMBERS = 100;
const TOKEN_BYTES = 160;

/**
 * @typedef {"fcm" | "webpush" | "apns"} Channel
 * @typedef {object} Audience
 * @property {Channel[]} channels They take turns.
 * @property {number} size
 * @property {boolean} [withAttributes] Each user has a record with ten.
 * @property {{ url: string, keys: object }} [browser] For the sandbox, which must be able to decrypt.
 */

/**
 * Without a pattern, as real ones are: it would help compression and the store's indexes.
 * @param {number} number
 * @param {"hex" | "base64url"} encoding
 */
export function token(number, encoding) {
  return (hash("sha512", `a${number}`, encoding) + hash("sha512", `b${number}`, encoding)).slice(0, TOKEN_BYTES);
}

function browserKeys() {
  return { p256dh: createECDH("prime256v1").generateKeys("base64url"), auth: randomBytes(16).toString("base64url") };
}

/**
 * @param {Audience} audience
 * @param {string} sinkUrl
 */
function* subscriptions({ channels, size, browser }, sinkUrl) {
  const stride = Math.floor(size / FEW_MEMBERS);
  for (let number = 0; number < size; number++) {
    const channel = channels[number % channels.length];
    const name = token(number, channel === "apns" ? "hex" : "base64url");
    const address =
      channel === "webpush"
        ? { endpoint: `${browser?.url ?? sinkUrl}/push/${name}`, keys: browser?.keys ?? browserKeys() }
        : { token: name };
    const isOfFew = number % stride === 0 && number < stride * FEW_MEMBERS;
    yield { channel, ...address, user: `user-${number}`, topics: isOfFew ? [EVERYONE, FEW] : [EVERYONE] };
  }
}

/**
 * @param {string} path
 * @param {Audience} audience
 * @param {"ndjson" | "csv"} format CSV holds tokens only.
 * @param {string} sinkUrl
 */
export async function writeAudience(path, audience, format, sinkUrl) {
  function* chunks() {
    let chunk = format === "csv" ? "channel,token,user,topics\n" : "";
    for (const row of subscriptions(audience, sinkUrl)) {
      chunk += format === "csv" ? `${row.channel},${row.token},${row.user},"${row.topics}"` : JSON.stringify(row);
      chunk += "\n";
      if (chunk.length < 1 << 16) continue;
      yield chunk;
      chunk = "";
    }
    yield chunk;
  }
  await pipeline(chunks, createWriteStream(path, { flush: true }));
}

/** Their records, as NDJSON. @param {number} size */
export function usersOf(size) {
  /** @param {number} number */
  const attributes = (number) => ({
    first_name: `Name ${number}`,
    email: `someone.${number}@example.com`,
    plan: ["pro", "team"][number % 2],
    country: ["DE", "FR", "KR"][number % 3],
    age: 18 + (number % 60),
    items: 1 + (number % 9),
    balance: (number % 1000) / 4,
    verified: number % 7 > 0,
    interests: ["books", "games", "music"].slice(number % 3),
    last_purchase: new Date(Date.UTC(2025, 0, 1) + number * 1000).toISOString(),
  });
  function* chunks() {
    for (let first = 0; first < size; first += 200) {
      const numbers = Array.from({ length: Math.min(200, size - first) }, (_, at) => first + at);
      const rows = numbers.map((number) => ({ user: `user-${number}`, attributes: attributes(number) }));
      yield rows.map((row) => `${JSON.stringify(row)}\n`).join("");
    }
  }
  return Readable.from(chunks());
}
