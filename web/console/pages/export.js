// Saves the users or the subscriptions as a file.

import { CHANNELS, STATUSES } from "../lib/format.js";
import { parseName } from "../lib/typed.js";
import { card, field, mutedText, pageHeader, select, textInput } from "../lib/widgets.js";
import { exportForm } from "../parts/export-form.js";

/** @import { Page } from "../lib/types.js" */

/** An export leaves damaged records out. */
const EXPORTED_STATUSES = Object.fromEntries(Object.entries(STATUSES).filter(([status]) => status !== "damaged"));

/** @type {Page} */
export function exportPage({ account }) {
  const topic = textInput("topic", { placeholder: "Any" });
  const channel = select("channel", { "": "Any", ...CHANNELS });
  const status = select("status", { "": "Any", ...EXPORTED_STATUSES });
  return [
    pageHeader("Export", "Files that import back unchanged. CSV suits a spreadsheet, and NDJSON a program."),
    card("Users",
      mutedText("Everyone who has attributes or mutes of their own."),
      exportForm({ owner: account.name, subject: "users", path: "export/users" })),
    card("Subscriptions",
      mutedText("The file holds every device's address and keys, so guard it like a password."),
      exportForm({
        owner: account.name,
        subject: "subscriptions",
        path: "subscriptions/export",
        fields: [field("Topic", topic), field("Channel", channel), field("Status", status)],
        query: () => ({ topic: parseName(topic.value), channel: channel.value, status: status.value }),
      })),
  ];
}
