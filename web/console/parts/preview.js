import { h, icon } from "../lib/dom.js";

/** @import { Content } from "../lib/types.js" */

/**
 * Roughly what a device shows. Pictures are only named: the console loads nothing from other hosts.
 * @param {Content | null | undefined} content
 * @param {string} otherwise What to say without a notification.
 */
export function preview(content, otherwise) {
  return h("div", { class: "screen" },
    h("div", { class: "notification" },
      h("span", { class: "tile" }, icon("bell")),
      content
        ? h("div", {},
          h("strong", {}, content.title),
          h("p", {}, content.body),
          content.image && h("small", {}, `Image: ${content.image}`),
          content.url && h("small", {}, content.url))
        : h("p", { class: "muted" }, otherwise)));
}
