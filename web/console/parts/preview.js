import { h, icon } from "../lib/dom.js";

/** @import { Content } from "../lib/types.js" */

/** What a picture of the notification cannot show. @param {Content} content */
function unseen({ icon, sound, badge, thread, ios_category: category, android_channel: channel, actions = [] }) {
  const notes = [
    sound === false ? "No sound" : sound && `Sound: ${sound}`,
    badge === 0 ? "Clears the badge" : badge && `Badge: ${badge}`,
    thread && `Thread: ${thread}`,
    category && `iOS category: ${category}`,
    channel && `Android channel: ${channel}`,
    icon && `Icon: ${icon}`,
    ...actions.map(({ title, url }) => url && `${title}: ${url}`),
  ];
  return h("small", {}, notes.filter(Boolean).join(" · "));
}

/** @param {Content} content */
function shown({ title, body, image, url, actions = [] }) {
  return h("div", {},
    h("strong", { dir: "auto" }, title),
    h("p", { dir: "auto" }, body),
    image && h("small", {}, `Image: ${image}`),
    url && h("small", {}, url),
    actions.length > 0 && h("div", { class: "choices" }, actions.map((action) => h("span", {}, action.title))));
}

/**
 * Roughly what a device shows. Pictures are only named: the console loads nothing from other hosts.
 * @param {Content | null | undefined} content
 * @param {string} [otherwise] What to say without a notification.
 */
export function preview(content, otherwise) {
  return h("div", { class: "preview stack tight" },
    h("div", { class: "screen" },
      h("div", { class: "notification" },
        h("span", { class: "tile" }, icon("bell")),
        content ? shown(content) : h("p", { class: "muted" }, otherwise))),
    content && unseen(content));
}
