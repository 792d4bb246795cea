/** @import { FanfareError as DeclaredError } from "../types/index.js" */

const REFUSING_STATUSES = [400, 403, 409, 413, 422];

/** @implements {DeclaredError} */
export class FanfareError extends Error {
  /**
   * @param {string} code
   * @param {string} message
   * @param {{ status?: number, retryAfterMs?: number, cause?: unknown }} details
   */
  constructor(code, message, { status, retryAfterMs, cause } = {}) {
    super(message, { cause });
    this.name = "FanfareError";
    this.code = code;
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

/**
 * Tells whether Fanfare has judged the request itself, so that sending it again cannot help. A 401 or a 404 is not such
 * a judgement: it comes from the service's settings, which someone may still mend.
 * @param {unknown} error
 * @returns {error is FanfareError}
 */
export function isRefusal(error) {
  if (!(error instanceof FanfareError) || error.code === "unreachable") return false;
  return REFUSING_STATUSES.includes(error.status ?? 0);
}
