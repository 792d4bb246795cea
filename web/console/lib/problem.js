// What went wrong, and how to say it to someone who has never seen the API.

export class Problem extends Error {
  /**
   * @param {string} detail
   * @param {{ field?: string, code?: string, status?: number }} [about] `field` is the member or the field at fault.
   */
  constructor(detail, { field, code, status } = {}) {
    super(detail);
    this.field = field;
    this.code = code;
    this.status = status;
  }
}

/** @type {Record<string, string>} By code and member, or by code alone. */
const PLAIN_WORDS = {
  no_answer: "The service does not answer.",
  draining: "The service is stopping.",
  store_unavailable: "The service cannot reach its store.",
  unauthorized: "The service does not know this key. It may be mistyped, or have been revoked.",
  broadcast_ended: "The broadcast has ended, so it cannot be changed any more.",
  empty_message: "Write a title or a body.",
  empty_notification: "Write a title or a body.",
  message_too_large: "The message is too long. A device takes about 4,000 bytes, with links and data. Shorten it.",
  invalid_url: "This is not the address of a page or an app.",
  unknown_timezone: "This is not a known time zone. Write one such as Europe/Paris.",
  ttl_too_long: "A provider keeps a message for at most 28 days, which is 2419200 seconds.",
  expires_before_start: "It would expire before it starts. Choose a later time, or none.",
  "invalid_time send_at": "Choose a time within a year from now.",
  "invalid_time expires_at": "Choose an earlier time, or none.",
  "invalid_time local_time": "A local date needs a local time, and a default time zone needs that or a category.",
  "invalid_time local_date": "Choose a day within a year from now.",
  "invalid_cap cap.limit": "Write a whole number from 1 to 100.",
  "invalid_cap cap.per": "Write a time from 1s to 31d, such as 24h or 7d.",
  "invalid_time quiet_hours.from": "Give both times, or neither.",
  "invalid_time quiet_hours.until": "Give two different times, or neither.",
  "invalid_value name": "This is too long. Use at most 255 bytes.",
  unknown_category: "There is no such category. Check its spelling, or make it under Categories.",
  recipients_dropped: "Its addresses came with the request and were not kept, so it cannot be retried from here.",
  variables_dropped: "Its variables were dropped when it ended, so it cannot be retried from here.",
  "invalid_value collapse_key": "This is too long. Use at most 255 bytes.",
  "not_found replaces": "This app has no broadcast with this id.",
};

const NAME_MEMBERS = /^(audience\.)?((except_|add_|remove_)?topics?|users?)\b/;

/** Names that are left between backticks are the API's. @param {unknown} error */
export function plainly(error) {
  if (!(error instanceof Problem)) return error instanceof Error ? error.message : `${error}`;
  const { code = "", field = "", message } = error;
  if (code === "invalid_value" && NAME_MEMBERS.test(field)) return "A name is too long. Use at most 255 bytes.";
  return PLAIN_WORDS[`${code} ${field}`] ?? PLAIN_WORDS[code] ?? sentence(message.replace(/^`[^`]+`: /, ""));
}

/** The API's details have neither a capital nor a full stop. @param {string} detail */
export function sentence(detail) {
  return detail.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()).replace(/[^.!?…]$/, "$&.");
}

/** The same call may succeed later, and one that changes something may have done so. @param {unknown} error */
export function isPassing(error) {
  return error instanceof Problem && (error.code === "no_answer" || (error.status ?? 0) >= 500 || error.status === 429);
}

/** The page was left, or a newer call took this one's place. @param {unknown} error */
export function isAbort(error) {
  return error instanceof DOMException && error.name === "AbortError";
}
