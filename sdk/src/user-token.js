/**
 * Reads whom a user token names, without checking its signature. The client uses this only to tell whose changes are
 * whose. An unreadable token gives the empty text, which is no user's id.
 * @param {string} userToken
 */
export function userOf(userToken) {
  try {
    const [, claims] = userToken.split(".");
    const { sub } = JSON.parse(decodeBase64Url(claims));
    return String(sub ?? "");
  } catch {
    return "";
  }
}

/** @param {string} encoded */
function decodeBase64Url(encoded) {
  const base64 = encoded.replace(/-/g, "+").replace(/_/g, "/");
  const padded = base64.padEnd(Math.ceil(base64.length / 4) * 4, "=");
  // React Native may lack TextDecoder, so the bytes are read as UTF-8 by way of percent escapes.
  const escapes = Array.from(atob(padded), (byte) => `%${byte.charCodeAt(0).toString(16).padStart(2, "0")}`);
  return decodeURIComponent(escapes.join(""));
}
