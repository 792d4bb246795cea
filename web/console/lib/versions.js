// Reads and saves what has an ETag, so that a save never overwrites what somebody else has saved meanwhile.

import { api, apiWithHeaders, nullIfMissing } from "./api.js";
import { hasCode } from "./problem.js";

/**
 * @template Value
 * @typedef {{ value: Value, etag: string }} Version
 */

/** @param {string} path @param {AbortSignal} [signal] @returns {Promise<Version<any> | null>} */
export async function readVersion(path, signal) {
  const read = await apiWithHeaders("GET", path, { signal }).catch(nullIfMissing);
  if (!read) return null;
  // A proxy that compresses the answer marks its tag as weak, and `If-Match` accepts no weak tag.
  const etag = read.headers.get("etag")?.replace(/^W\//, "") ?? "";
  return { value: read.answer, etag };
}

/**
 * @param {string} path
 * @param {object} body
 * @param {string | undefined} etag That of the version which the change goes over. Without one, it makes a new thing.
 * @returns {Promise<boolean>} Whether that version still was the stored one, so that the change was saved.
 */
export async function saveOver(path, body, etag) {
  /** @type {Record<string, string>} */
  const headers = etag ? { "if-match": etag } : { "if-none-match": "*" };
  try {
    await api("PUT", path, { body, headers });
    return true;
  } catch (error) {
    if (hasCode(error, "edit_conflict")) return false;
    throw error;
  }
}
