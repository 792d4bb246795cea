// The import's form: the file, and how it is to be read.

import { h } from "../lib/dom.js";
import { checkboxField, field, select, textInput } from "../lib/widgets.js";

/**
 * @typedef {object} ImportRequest
 * @property {string} subject `users` or `subscriptions`.
 * @property {string} path
 * @property {File} file
 * @property {string} encoding
 * @property {Record<string, string>} query
 */

const SUBJECTS = { users: "Users", subscriptions: "Subscriptions" };
const CONFLICTS = { update: "Update them", skip: "Leave them alone" };
const TOKEN_CHANNELS = { "": "The file tells", fcm: "FCM", apns: "APNs" };
const DATE_ORDERS = { "": "Not stated", day_first: "Day first: 31/01/2026", month_first: "Month first: 01/31/2026" };
const ENCODINGS = {
  "": "Unicode (UTF-8)",
  "windows-1252": "Western European",
  "windows-1250": "Central European",
  "windows-1251": "Cyrillic",
  shift_jis: "Japanese",
  "euc-kr": "Korean",
  gbk: "Simplified Chinese",
  big5: "Traditional Chinese",
};

export function importFields() {
  const subject = select("subject", SUBJECTS);
  const file = h("input", { name: "file", type: "file" });
  const conflict = select("on_conflict", CONFLICTS);
  const channel = select("channel", TOKEN_CHANNELS);
  const removesEmpty = h("input", { name: "empty", type: "checkbox" });
  const userColumn = textInput("user_column", { placeholder: "user" });
  const addressColumn = textInput("address_column", { placeholder: "token" });
  const dateOrder = select("date_order", DATE_ORDERS);
  const encoding = select("encoding", ENCODINGS);
  const vapidKey = textInput("vapid_key", { placeholder: "The current one" });

  const channelField = field("Tokens' channel", channel);
  const addressField = field("Column of the token or endpoint", addressColumn);
  const vapidField = field("Browsers' public VAPID key", vapidKey);
  const isOfUsers = () => subject.value === "users";

  function followSubject() {
    for (const one of [channelField, addressField, vapidField]) one.hidden = isOfUsers();
    // These are the service's own defaults. An old file must not bring dead devices back unasked.
    conflict.value = isOfUsers() ? "update" : "skip";
  }
  subject.addEventListener("change", followSubject);
  followSubject();
  // A browser reports no change if the same file is chosen again, as it is after it has been mended.
  file.addEventListener("click", () => {
    file.value = "";
    file.dispatchEvent(new Event("change", { bubbles: true }));
  });

  function map() {
    const sources = { user: userColumn.value.trim(), identifier: isOfUsers() ? "" : addressColumn.value.trim() };
    const named = Object.entries(sources).filter(([, column]) => column);
    return named.map(([part, column]) => `${part}:${column}`).join(",");
  }

  return {
    elements: [
      h("div", { class: "row" },
        field("The file holds", subject),
        field("File", file, "CSV, JSON or NDJSON, also as .gz.")),
      h("div", { class: "row" }, field("Those who are known already", conflict), channelField),
      checkboxField("An empty cell removes the attribute", removesEmpty),
      h("details", {},
        h("summary", {}, "How to read the file", h("small", {}, "Columns, dates, encoding")),
        h("div", { class: "row" },
          field("Column of the user's id", userColumn),
          addressField,
          field("Order of dates", dateOrder),
          field("Encoding", encoding),
          vapidField)),
    ],

    /** @returns {ImportRequest | null} Null until a file is chosen. */
    read() {
      const chosen = file.files?.[0];
      if (!chosen) return null;
      const query = {
        on_conflict: conflict.value,
        empty: removesEmpty.checked ? "remove" : "",
        date_order: dateOrder.value,
        map: map(),
        channel: isOfUsers() ? "" : channel.value,
        vapid_key: isOfUsers() ? "" : vapidKey.value.trim(),
      };
      const path = isOfUsers() ? "import/users" : "subscriptions/import";
      return { subject: subject.value, path, file: chosen, encoding: encoding.value, query };
    },

    forgetFile() {
      file.value = "";
    },
  };
}
