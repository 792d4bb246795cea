/** @import { Installation } from "../types/index.js" */

import { withDeadline } from "./deadline.js";
import { FanfareError } from "./error.js";

/** Calls the public routes of one app. Every failure is a `FanfareError`. */
export class Api {
  #baseUrl;
  #fetch;

  /**
   * @param {string} url
   * @param {string} app
   * @param {typeof globalThis.fetch} fetch
   */
  constructor(url, app, fetch) {
    this.#baseUrl = `${url.replace(/\/+$/, "")}/v1/public/${encodeURIComponent(app)}`;
    this.#fetch = fetch;
  }

  /**
   * Returns null if the phone has to register: Fanfare does not know the secret, or cannot read its record.
   * @param {string} secret
   */
  async getInstallation(secret) {
    try {
      return asInstallation(await this.#call("GET", "installation", secret));
    } catch (error) {
      if (error instanceof FanfareError && ["not_found", "damaged_record"].includes(error.code)) return null;
      throw error;
    }
  }

  /**
   * @param {string} secret
   * @param {object} members
   */
  async putInstallation(secret, members) {
    return asInstallation(await this.#call("PUT", "installation", secret, members));
  }

  /** @param {object} report */
  async postReceipt(report) {
    await this.#call("POST", "receipts", undefined, report);
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {string | undefined} secret
   * @param {object} [members]
   */
  async #call(method, path, secret, members) {
    /** @type {Record<string, string>} */
    const headers = { "content-type": "application/json" };
    if (secret) headers.authorization = `Bearer ${secret}`;
    const request = { method, headers, body: JSON.stringify(members) };
    const { response, text } = await this.#exchange(`${this.#baseUrl}/${path}`, request);
    if (response.status === 204) return undefined;
    const answer = parseJson(text);
    if (response.ok && answer) return answer;
    throw errorOf(response, answer);
  }

  /**
   * @param {string} url
   * @param {RequestInit} request
   */
  async #exchange(url, request) {
    const fetch = this.#fetch;
    try {
      return await withDeadline(async (signal) => {
        const response = await fetch(url, { ...request, signal });
        const text = await response.text();
        return { response, text };
      });
    } catch (cause) {
      throw new FanfareError("unreachable", `Fanfare did not answer: ${cause}`, { cause });
    }
  }
}

/** @param {string} text */
function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * @param {Response} response
 * @param {any} problem
 */
function errorOf({ status, headers }, problem) {
  const retryAfterSeconds = Number(headers.get("retry-after"));
  const retryAfterMs = retryAfterSeconds > 0 ? retryAfterSeconds * 1000 : undefined;
  if (typeof problem?.code === "string" && problem.status === status) {
    return new FanfareError(problem.code, problem.detail, { status, retryAfterMs });
  }
  // A proxy or a Wi-Fi login page has answered, so its status says nothing about the request.
  return new FanfareError("unreachable", `something other than Fanfare answered ${status}`, { status, retryAfterMs });
}

/**
 * @param {any} answer
 * @returns {Installation}
 */
function asInstallation(answer) {
  if (typeof answer?.id !== "string") {
    throw new FanfareError("unreachable", "something other than Fanfare answered");
  }
  const { id, user, topics, muted, categories } = answer;
  return { id, user: user ?? null, topics, muted, categories };
}
