// Sends a file to the service, and saves one from it. Either may take any time, as long as the service is alive.

import { abortWhenFrozen, apiUrl, noAnswer, readAnswer, refusal } from "./api.js";
import { currentAccount } from "./session.js";

/**
 * @typedef {object} Upload
 * @property {Blob} content
 * @property {string} contentType
 * @property {Record<string, unknown>} query
 * @property {AbortSignal} [signal]
 * @property {(share: number) => void} onSent Is told how much of the file has left, from 0 to 1.
 * @property {(line: any) => void} [onLine] Is told each line of an answer in NDJSON, as it arrives.
 */

/** The browser reads a saved file from its URL some time after the click. */
const SAVING_MS = 60_000;

/** The lines that have ended. @param {string} text */
const wholeLines = (text) => text.split("\n").slice(0, -1);

/**
 * It uses `XMLHttpRequest`, since `fetch` does not tell how far an upload is.
 * @param {string} path
 * @param {Upload} upload
 * @returns {Promise<any>} The answer, or the last line of one in NDJSON.
 */
export async function uploadFile(path, { content, contentType, query, signal, onSent, onLine }) {
  signal?.throwIfAborted();
  const key = currentAccount()?.key;
  const request = new XMLHttpRequest();
  request.open("POST", apiUrl(path, query));
  request.setRequestHeader("authorization", `Bearer ${key}`);
  request.setRequestHeader("content-type", contentType);
  request.upload.addEventListener("progress", ({ loaded, total }) => onSent(loaded / Math.max(total, 1)));
  let linesTold = 0;
  request.addEventListener("progress", () => {
    const lines = wholeLines(request.responseText);
    for (const line of lines.slice(linesTold)) onLine?.(readAnswer(line));
    linesTold = lines.length;
  });
  const ended = new Promise((resolve) => request.addEventListener("loadend", resolve));

  const call = new AbortController();
  const stop = () => request.abort();
  call.signal.addEventListener("abort", stop);
  signal?.addEventListener("abort", stop);
  abortWhenFrozen(call, Infinity);
  request.send(content);
  await ended;
  const { status, responseText } = request;
  call.abort();

  signal?.throwIfAborted();
  const answer = readAnswer(responseText) ?? readAnswer(wholeLines(responseText).at(-1) ?? "");
  if (status !== 200 || !answer) throw refusal(status, answer, key);
  return answer;
}

/** @param {URL} url @param {Record<string, string>} headers */
async function fetchWhole(url, headers) {
  const call = new AbortController();
  abortWhenFrozen(call, Infinity);
  try {
    const response = await fetch(url, { headers, signal: call.signal, cache: "no-store" });
    return { response, content: await response.blob() };
  } catch {
    throw noAnswer();
  } finally {
    call.abort();
  }
}

/**
 * Saves the file only once it is whole, so that a part cannot be taken for all of it.
 * @param {string} path
 * @param {{ query: Record<string, unknown>, contentType: string, fileName: string }} download
 */
export async function downloadFile(path, { query, contentType, fileName }) {
  const key = currentAccount()?.key;
  const headers = { authorization: `Bearer ${key}`, accept: contentType };
  const { response, content } = await fetchWhole(apiUrl(path, query), headers);
  if (!response.ok) throw refusal(response.status, readAnswer(await content.text()), key);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(content);
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), SAVING_MS);
}
