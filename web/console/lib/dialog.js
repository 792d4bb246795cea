import { h } from "./dom.js";
import { Alert, button, oneAtATime } from "./widgets.js";

/** @import { Child } from "./dom.js" */

/**
 * Asks before doing `act`, and stays open with the reason if that fails.
 * @param {object} question
 * @param {string} question.title
 * @param {string} question.text
 * @param {string} question.verb
 * @param {boolean} [question.danger]
 * @param {Child[]} [question.fields]
 * @param {() => Promise<unknown>} [question.act]
 * @returns {Promise<boolean>} Whether it was done.
 */
export function ask({ title, text, verb, danger, fields = [], act }) {
  const alert = new Alert();
  const confirm = h("button", { class: danger ? "primary danger" : "primary" }, verb);
  const onsubmit = oneAtATime(confirm, () => alert.attempt(async () => {
    await act?.();
    dialog.close("done");
  }));
  // "Back" comes first and so takes the focus: a second Enter must not confirm.
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "question", "aria-describedby": "consequence" },
    h("form", { class: "stack", onsubmit },
      h("h2", { id: "question" }, title),
      h("p", { id: "consequence", class: "muted" }, text),
      fields,
      alert.element,
      h("div", { class: "actions" }, button("Back", () => dialog.close()), confirm)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    });
  });
}
