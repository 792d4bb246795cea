// What the service accepts, but takes for a mistake.

import { h } from "../lib/dom.js";
import { sentence } from "../lib/problem.js";
import { prose } from "../lib/widgets.js";

/** @type {Record<string, string>} */
const PLAIN_WORDS = {
  no_recipients: "Nobody is in the audience. Check its names; letter case counts.",
  nobody_reached: "Nobody was reached. The deliveries say why.",
  url_not_https: "Browsers that are reached through FCM open only an https:// URL. A click there opens nothing.",
  silent_web_push: "This shows nothing, and Safari unsubscribes after three such messages. "
    + "Write a title, or leave out the destination `webpush:apple`.",
};

/** @param {{ code?: string, detail: string }[]} [warnings] */
export function warningList(warnings = []) {
  return warnings.length > 0 && h("ul", { class: "warnings", "aria-label": "Warnings" },
    warnings.map(({ code = "", detail }) => h("li", {}, prose(PLAIN_WORDS[code] ?? sentence(detail)))));
}
