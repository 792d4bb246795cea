// The form that saves a list as a file.

import { Alert } from "../lib/alert.js";
import { fill, h } from "../lib/dom.js";
import { downloadFile } from "../lib/files.js";
import { field, oneAtATime, select } from "../lib/widgets.js";

const FORMATS = { csv: "CSV", ndjson: "NDJSON" };
/** @type {Record<string, string>} */
const CONTENT_TYPES = { csv: "text/csv", ndjson: "application/x-ndjson" };

/**
 * @param {object} source
 * @param {string} source.owner Whose list it is. The file's name starts with it.
 * @param {"users" | "subscriptions" | "deliveries"} source.subject
 * @param {string} source.path
 * @param {HTMLElement[]} [source.fields]
 * @param {(format: string) => Record<string, string>} [source.query]
 */
export function exportForm({ owner, subject, path, fields = [], query = () => ({}) }) {
  const alert = new Alert();
  const status = h("small", { role: "status", class: "value" });
  const format = select("format", FORMATS);
  const submit = h("button", { class: "primary" }, `Export ${subject}`);

  async function save() {
    const fileName = `${owner}-${subject}.${format.value}`;
    fill(status, "Fetching the file…");
    try {
      await downloadFile(path, { query: query(format.value), contentType: CONTENT_TYPES[format.value], fileName });
      fill(status, `The browser has been given ${fileName}.`);
    } catch (error) {
      fill(status);
      throw error;
    }
  }

  const onsubmit = oneAtATime(submit, () => alert.attempt(save));
  const form = h("form", { class: "filters", onsubmit, oninput: () => alert.clear() },
    fields, field("Format", format), submit);
  return [form, status, alert.element];
}
