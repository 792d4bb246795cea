// Reads a page of a list. The API bounds the work of a request, so a short or empty answer is not the list's end.

import { api } from "./api.js";

/** After these, the reader decides whether the search goes on. */
const MOST_REQUESTS = 10;
const LONGEST_PAGE = 1000;

/**
 * @param {string} path
 * @param {{ query: Record<string, unknown>, cursor?: string, limit: number, signal: AbortSignal }} wanted
 * @returns {Promise<{ items: any[], next: string, requests: number }>} `next` is empty at the list's end.
 */
export async function readPage(path, { query, cursor = "", limit, signal }) {
  const items = [];
  let next = cursor;
  let requests = 0;
  do {
    const page = await api("GET", path, { query: { ...query, cursor: next, limit: limit - items.length }, signal });
    items.push(...page.items);
    next = page.next_cursor ?? "";
    requests += 1;
  } while (next && items.length < limit && requests < MOST_REQUESTS);
  return { items, next, requests };
}

/**
 * Reads a whole list, so it is only for those that stay short.
 * @param {string} path
 * @param {{ query?: Record<string, unknown>, signal: AbortSignal }} wanted
 * @returns {Promise<any[]>}
 */
export async function readAll(path, { query, signal }) {
  const items = [];
  let cursor = "";
  do {
    const page = await api("GET", path, { query: { ...query, cursor, limit: LONGEST_PAGE }, signal });
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}
