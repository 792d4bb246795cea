// The Authorization headers that peers are handed, made from the sandbox's keys, and the tokens that phones send.

import { createHmac, sign } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { request } from "node:https";
import { text } from "node:stream/consumers";

/**
 * The part of a JWT that is signed.
 * @param {object} header
 * @param {object} claims
 */
function signedPart(header, claims) {
  return [header, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
}

/**
 * @param {object} header
 * @param {object} claims
 * @param {string} key
 */
function jwt(header, claims, key) {
  const signed = signedPart(header, claims);
  return `${signed}.${sign("sha256", Buffer.from(signed), { key, dsaEncoding: "ieee-p1363" }).toString("base64url")}`;
}

/**
 * @param {Record<string, string>} settings The sandbox's.
 * @returns {Promise<{ project: string, authorization: string }>}
 */
export async function fcmCredentials(settings) {
  const account = JSON.parse(await readFile(settings.FANFARE_FCM__CREDENTIALS, "utf8"));
  const iat = Math.floor(Date.now() / 1000);
  const scope = "https://www.googleapis.com/auth/firebase.messaging";
  const claims = { iss: account.client_email, scope, aud: "https://oauth2.googleapis.com/token", iat, exp: iat + 3600 };
  const assertion = jwt({ alg: "RS256" }, claims, account.private_key);
  const form = new URLSearchParams({ grant_type: "urn:ietf:params:oauth:grant-type:jwt-bearer", assertion });
  const outgoing = request(account.token_uri, { method: "POST", ca: await readFile(settings.FANFARE_CA_FILE) });
  const [response] = await once(outgoing.end(`${form}`), "response");
  const answer = await text(response);
  if (response.statusCode !== 200) throw new Error(`the sandbox gave no access token: ${answer}`);
  return { project: account.project_id, authorization: `Bearer ${JSON.parse(answer).access_token}` };
}

/** @param {Record<string, string>} settings The sandbox's. */
export async function apnsAuthorization(settings) {
  const claims = { iss: settings.FANFARE_APNS__TEAM_ID, iat: Math.floor(Date.now() / 1000) };
  const key = await readFile(settings.FANFARE_APNS__KEY_FILE, "utf8");
  return `bearer ${jwt({ alg: "ES256", kid: settings.FANFARE_APNS__KEY_ID }, claims, key)}`;
}

/**
 * @param {string} user
 * @param {string} secret The value of `public.secret`.
 */
export function userToken(user, secret) {
  const exp = Math.floor(Date.now() / 1000) + 3600;
  const signed = signedPart({ alg: "HS256", typ: "JWT" }, { sub: user, exp });
  return `${signed}.${createHmac("sha256", secret).update(signed).digest("base64url")}`;
}
