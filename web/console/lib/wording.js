// Says what went wrong in the words on the screen, to someone who has never seen the API.

import { Problem } from "./problem.js";

/** By the code and the member, or by the code alone. @type {Record<string, string>} */
const PLAIN_WORDS = {
  no_answer: "The service does not answer.",
  draining: "The service is stopping.",
  store_unavailable: "The service cannot reach its store.",
  unauthorized: "The service does not know this key. It may be mistyped, or have been revoked.",
  invalid_json: "A number is too large, or a text has a broken character.",
  broadcast_ended: "The broadcast has ended, so it cannot be changed any more.",
  broadcast_replaced: "A correction has replaced this broadcast, so its text must not go out again. "
    + "Retry the correction instead.",
  broadcast_expired: "The broadcast has expired. Give it a new expiry to retry it.",
  retry_under_way: "Another retry of this broadcast is still under way. Wait for its end, or cancel it.",
  damaged_record: "Its stored record cannot be read. The command “fanfare doctor” says how to repair it.",
  empty_message: "Write a title or a body.",
  empty_notification: "Write a title or a body.",
  message_too_large: "The message is too long. A device takes about 4,000 bytes, with links and data. Shorten it.",
  invalid_url: "This is not the address of a page or an app.",
  unknown_timezone: "This is not a known time zone. Write one such as Europe/Paris.",
  ttl_too_long: "A provider keeps a message for at most 28 days, which is 2419200 seconds.",
  expires_before_start: "It would expire before it starts. Choose a later time.",
  unknown_category: "There is no such category. Check its spelling, or make it under Categories.",
  unknown_template: "There is no such template. Somebody may have deleted it.",
  unknown_segment: "There is no such segment. Somebody may have deleted it.",
  not_tracked: "That broadcast did not count its clicks, so nobody can be chosen by them.",
  too_many_recipients: "The audience is larger than this broadcast or your key allows, so nothing was sent.",
  too_many_attributes: "That is too much. There is room for 200 attributes, and 16 KiB in all.",
  unknown_attribute: "Nobody has this attribute, so the condition would match everyone. "
    + "Check its spelling, or declare it under Attributes.",
  attribute_type: "Nobody has a value of this type, so the condition would match everyone. Choose another type.",
  "invalid_time send_at": "Choose a time within a year from now.",
  "invalid_time expires_at": "Choose an earlier time, or none.",
  "invalid_time local_time": "A local date needs a local time, and a default time zone needs that or a category.",
  "invalid_time local_date": "Choose a day within a year from now.",
  "invalid_cap cap.limit": "Write a whole number from 1 to 100.",
  "invalid_cap cap.per": "Write a time from 1s to 31d, such as 24h or 7d.",
  "invalid_time quiet_hours.from": "Give both times, or neither.",
  "invalid_time quiet_hours.until": "Give two different times, or neither.",
  "not_found audience.after.broadcast": "This app has no broadcast with this id.",
  "not_found replaces": "This app has no broadcast with this id.",
};

/**
 * For refusals that share a code, and differ only in their detail.
 * @type {[RegExp, (...groups: string[]) => string][]}
 */
const PLAIN_DETAILS = [
  [/must be text of 1 to 255 bytes/, () => "A name is too long. Use at most 255 bytes."],
  [
    /for a template that reads `([^`]*)`/,
    (name) => `The text uses “${name}”. Give that under Variables, or use a key with the scope “attributes”.`,
  ],
  [/^the key needs the scope `(\w+)`/, (scope) => `This key lacks the scope “${scope}”, which is needed for that.`],
  [/an `admin` key could make another/, () => "An admin key cannot be limited to categories. Give it “send” instead."],
  [/name `([^`]*)` has a `\.`/, (name) => `The name “${name}” has a dot, which an attribute's name cannot have.`],
  [/^`where\.(\$\w+)` is not known/, (name) => `The name “${name}” starts with $, which an attribute's name cannot.`],
  [/\.\$(?:ago|ahead)` must be a duration/, () => "That is too many days."],
  [
    /^the template in .* cannot be read at character (\d+)/,
    (place) => `The template has a mistake near character ${place}. Write a value as {{ first_name }}, `
      + "and end each {% if %} with {% endif %}.",
  ],
];

/** The API's details have neither a capital nor a full stop. @param {string} detail */
export function sentence(detail) {
  const capitalised = detail.replace(/^[a-z](?=[a-z']* )/, (letter) => letter.toUpperCase());
  return capitalised.replace(/[^.!?…]$/, "$&.");
}

/** @param {string} detail */
export function plainDetail(detail) {
  for (const [pattern, reword] of PLAIN_DETAILS) {
    const match = pattern.exec(detail);
    if (match) return reword(...match.slice(1));
  }
  const withoutMember = detail.replace(/^`[^`]+`: /, "");
  return sentence(withoutMember.replace(/declare its type with PUT .*TYPE`/s, "declare its type under Attributes"));
}

/** The name in use that the service takes a misspelt one for, as a question. @param {string} detail */
export function suggestion(detail) {
  const nearest = /the nearest name is `([^`]+)`/.exec(detail)?.[1];
  return nearest ? ` Did you mean “${nearest}”?` : "";
}

/** Names that are left between backticks are the API's, or were typed. @param {unknown} error */
export function plainly(error) {
  if (!(error instanceof Problem)) return error instanceof Error ? error.message : `${error}`;
  const { code = "", field = "", message } = error;
  // A problem without a code is the console's own, and is plain already.
  if (!code) return message;
  const known = PLAIN_WORDS[`${code} ${field}`] ?? PLAIN_WORDS[code];
  return known ? known + suggestion(message) : plainDetail(message);
}

/** Why a template failed for one recipient, without its member's name. @param {string} error */
export function templateFailure(error) {
  const missing = /`([^`]+)` is undefined/.exec(error)?.[1];
  return missing ? `They have no “${missing}”.` : sentence(error.replace(/^[\w.[\]-]+: /, ""));
}
