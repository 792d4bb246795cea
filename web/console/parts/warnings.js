// What the service accepts, but takes for a mistake.

import { h } from "../lib/dom.js";
import { prose } from "../lib/widgets.js";
import { sentence } from "../lib/wording.js";

/** @type {Record<string, string>} */
const PLAIN_WORDS = {
  no_recipients: "Nobody is in the audience. Check its names; letter case counts.",
  too_many_recipients: "Nothing was sent, because the audience had more recipients than the most that were allowed.",
  nobody_reached: "Nobody was reached. The deliveries say why.",
  url_not_https: "Browsers that are reached through FCM open only an https:// URL. A click there opens nothing.",
  untemplated_tags: "A text has braces, which are sent as they are unless the texts are personalised.",
  silent_web_push: "This shows nothing, and Safari unsubscribes after three such messages. "
    + "Write a title, or leave out the destination `webpush:apple`.",
};

/** @param {{ code?: string, detail: string }[]} [warnings] */
export function warningList(warnings = []) {
  const texts = new Set(warnings.map(({ code = "", detail }) => PLAIN_WORDS[code] ?? sentence(detail)));
  if (texts.size === 0) return null;
  return h("ul", { class: "warnings", "aria-label": "Warnings" }, [...texts].map((text) => h("li", {}, prose(text))));
}
