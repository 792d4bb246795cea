// Sends the file: first as a dry run, and then, after a question, for good.

import { noAnswer } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { uploadFile } from "../lib/files.js";
import { counted, number, percent } from "../lib/format.js";
import { showNotice } from "../lib/notice.js";
import { Problem, isPassing } from "../lib/problem.js";
import { fileRefusal } from "./refusals.js";
import { reportSentence, rowsToStore } from "./report.js";
import { readSource } from "./source.js";

/** @import { ImportReport } from "../lib/types.js" */
/** @import { ImportRequest } from "./fields.js" */

export class Progress {
  #bar = h("progress", { max: 1, "aria-label": "Progress" });
  #text = h("small");
  element = h("div", { class: "stack tight", hidden: true }, this.#bar, this.#text);

  /** @param {string} text @param {number} [share] Without it, the bar shows only that work is going on. */
  #show(text, share) {
    this.element.hidden = false;
    fill(this.#text, text);
    if (share === undefined) this.#bar.removeAttribute("value");
    else this.#bar.value = share;
  }

  /** @param {number} share */
  showSent(share) {
    if (share < 1) this.#show(`Sending the file: ${percent(share, 1)}`, share);
    else this.#show("Checking the file…");
  }

  /** @param {{ rows: number, total: number }} stored */
  showStored({ rows, total }) {
    this.#show(`Storing: ${number(rows)} of ${counted(total, "row")}`, rows / Math.max(total, 1));
  }
}

/**
 * @param {ImportRequest} request
 * @param {Progress} progress
 * @param {AbortSignal} signal
 * @returns {Promise<ImportReport>}
 */
export async function dryRun({ path, file, encoding, query }, progress, signal) {
  progress.showSent(0);
  const source = await readSource(file, encoding);
  const onSent = (/** @type {number} */ share) => progress.showSent(share);
  return uploadFile(path, { ...source, query: { ...query, dry_run: true }, signal, onSent });
}

/** @param {ImportRequest} request @param {Progress} progress @returns {Promise<ImportReport>} */
async function store({ path, file, encoding, query }, progress) {
  progress.showSent(0);
  const source = await readSource(file, encoding);
  const lastLine = await uploadFile(path, {
    ...source,
    query: { ...query, progress: true },
    onSent: (share) => progress.showSent(share),
    onLine: (line) => line?.progress && progress.showStored(line.progress),
  });
  if (lastLine.error) throw new Problem(lastLine.error.detail, lastLine.error);
  if (!lastLine.report) throw noAnswer();
  return lastLine.report;
}

/**
 * @param {ImportRequest} request
 * @param {ImportReport} expected The dry run's report.
 * @returns {Promise<ImportReport | undefined>} What was done, unless the operator went back.
 */
export async function askToImport(request, expected) {
  const progress = new Progress();
  /** @type {ImportReport | undefined} */
  let report;

  async function act() {
    const running = new AbortController();
    // Closing the tab would cut the import off, so the browser asks first.
    addEventListener("beforeunload", (event) => event.preventDefault(), { signal: running.signal });
    try {
      report = await store(request, progress);
      showNotice(`Imported ${request.file.name}: ${reportSentence(report)}`);
    } catch (error) {
      throw error instanceof Problem && !isPassing(error) ? fileRefusal(error) : error;
    } finally {
      running.abort();
      progress.element.hidden = true;
    }
  }

  await ask({
    title: `Import ${counted(rowsToStore(expected), "row")}?`,
    text: `Of the ${request.subject} in ${request.file.name}: ${reportSentence(expected)} It cannot be undone.`,
    verb: "Import",
    irreversible: true,
    content: [progress.element],
    act,
  });
  return report;
}
