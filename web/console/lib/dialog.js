import { Alert } from "./alert.js";
import { h } from "./dom.js";
import { clearMistakes, clearMistakesOnInput, markMistake, reveal } from "./mistakes.js";
import { Problem, isAbort, isPassing, plainly } from "./problem.js";
import { button, oneAtATime } from "./widgets.js";

/** @import { Child } from "./dom.js" */

/**
 * Asks before doing `act`, and stays open with the reason if that fails.
 * @param {object} question
 * @param {string} question.title
 * @param {string} question.text
 * @param {string} question.verb
 * @param {boolean} [question.danger]
 * @param {Child[]} [question.content]
 * @param {() => Promise<unknown>} [question.act]
 * @returns {Promise<boolean>} Whether it was done.
 */
export function ask({ title, text, verb, danger, content = [], act }) {
  const alert = new Alert();
  const confirm = h("button", { class: danger ? "primary danger" : "primary" }, verb);
  // "Back" comes first and so takes the focus: a second Enter must not confirm.
  const form = h("form", { class: "stack" },
    h("h2", { id: "question" }, title),
    h("p", { id: "consequence", class: "muted" }, text),
    content,
    alert.element,
    h("div", { class: "actions" }, button("Back", () => dialog.close()), confirm));
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "question", "aria-describedby": "consequence" }, form);

  async function submit() {
    clearMistakes(form);
    try {
      await act?.();
      dialog.close("done");
    } catch (error) {
      const field = error instanceof Problem ? error.field : undefined;
      const inputs = [...form.querySelectorAll("input, textarea")];
      const input = inputs.find((one) => one.getAttribute("name") === field) ?? inputs[0];
      if (!(input instanceof HTMLElement) || isPassing(error) || isAbort(error)) throw error;
      markMistake(input, plainly(error));
      reveal(input);
    }
  }

  const advice = "It may have been done all the same. Trying again does no harm.";
  form.addEventListener("submit", oneAtATime(confirm, () => alert.attempt(submit, advice)));
  clearMistakesOnInput(form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    });
  });
}
