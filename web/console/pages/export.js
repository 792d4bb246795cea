// Saves the users or the subscriptions as a file.

import { Alert } from "../lib/alert.js";
import { fill, h } from "../lib/dom.js";
import { downloadFile } from "../lib/files.js";
import { CHANNELS, STATUSES } from "../lib/format.js";
import { parseName } from "../lib/typed.js";
import { card, field, mutedText, oneAtATime, pageHeader, select, textInput } from "../lib/widgets.js";

/** @import { Page } from "../lib/types.js" */

const FORMATS = { csv: "CSV", ndjson: "NDJSON" };
/** @type {Record<string, string>} */
const CONTENT_TYPES = { csv: "text/csv", ndjson: "application/x-ndjson" };
/** An export leaves damaged records out. */
const EXPORTED_STATUSES = Object.fromEntries(Object.entries(STATUSES).filter(([status]) => status !== "damaged"));

/**
 * @param {object} source
 * @param {string} source.app
 * @param {"users" | "subscriptions"} source.subject
 * @param {string} source.path
 * @param {HTMLElement[]} [source.fields]
 * @param {() => Record<string, string>} [source.query]
 */
function exportForm({ app, subject, path, fields = [], query = () => ({}) }) {
  const alert = new Alert();
  const status = h("small", { role: "status", class: "value" });
  const format = select("format", FORMATS);
  const submit = h("button", { class: "primary" }, `Export ${subject}`);

  async function save() {
    const fileName = `${app}-${subject}.${format.value}`;
    fill(status, "Fetching the file…");
    try {
      await downloadFile(path, { query: query(), contentType: CONTENT_TYPES[format.value], fileName });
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

/** @type {Page} */
export function exportPage({ account }) {
  const topic = textInput("topic", { placeholder: "Any" });
  const channel = select("channel", { "": "Any", ...CHANNELS });
  const status = select("status", { "": "Any", ...EXPORTED_STATUSES });
  return [
    pageHeader("Export", "Files that import back unchanged. CSV suits a spreadsheet, and NDJSON a program."),
    card("Users",
      mutedText("Everyone who has attributes or mutes of their own."),
      exportForm({ app: account.name, subject: "users", path: "export/users" })),
    card("Subscriptions",
      mutedText("The file holds every device's address and keys, so guard it like a password."),
      exportForm({
        app: account.name,
        subject: "subscriptions",
        path: "subscriptions/export",
        fields: [field("Topic", topic), field("Channel", channel), field("Status", status)],
        query: () => ({ topic: parseName(topic.value), channel: channel.value, status: status.value }),
      })),
  ];
}
