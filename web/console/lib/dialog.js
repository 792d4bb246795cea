// A question before a change. Once the change has left, the dialog stays until its result is known.

import { Alert } from "./alert.js";
import { fill, h } from "./dom.js";
import { dataChanged } from "./events.js";
import { focusHeading } from "./focus.js";
import { clearMistakes, labelOf, markMistake, reveal, unfinishedControls } from "./mistakes.js";
import { clearNotice } from "./notice.js";
import { Problem, isAbort, isPassing } from "./problem.js";
import { currentAccount } from "./session.js";
import { button, ignoreEnterInField, oneAtATime } from "./widgets.js";
import { plainly } from "./wording.js";

/** @import { Child } from "./dom.js" */

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} text
 * @property {string} verb The label of the button that confirms.
 * @property {boolean} [danger] Whether it destroys something. That is also `irreversible`.
 * @property {boolean} [irreversible] If so, only the button itself confirms, and never Enter in a field.
 * @property {Child[]} [content]
 * @property {() => Promise<unknown>} [act] Makes the change. If it fails, the dialog stays open with the reason.
 */

const UNANSWERED = "It may have been done all the same. Trying again does no harm.";
const WORKING = "Working… This cannot be stopped now.";
const KEY_REFUSED = "This key no longer works. Go back and sign in again.";

/**
 * Shows a refusal under the field that it is about, with that field's label in place of its member's name.
 * @param {HTMLFormElement} form
 * @param {unknown} error
 * @returns {boolean} Whether it has such a field.
 */
function markRefusal(form, error) {
  if (!(error instanceof Problem) || isPassing(error) || isAbort(error)) return false;
  const member = error.field?.replace(/\[\d+\]$/, "");
  const inputs = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll("input, textarea, select")]);
  const culprit = member && (inputs.length === 1 ? inputs[0] : inputs.find(({ name }) => name === member));
  if (!culprit) return false;
  markMistake(culprit, plainly(error).replaceAll(`\`${member}\``, `“${labelOf(culprit)}”`));
  reveal(culprit);
  return true;
}

/**
 * @param {Question} question
 * @returns {Promise<boolean>} Whether it was confirmed and done.
 */
export function ask({ title, text, verb, danger = false, irreversible = danger, content = [], act }) {
  const alert = new Alert();
  alert.element.tabIndex = -1;
  const status = h("small", { role: "status" });
  // Where a slip would last, "Back" has the focus, so a second Enter only closes the dialog.
  const back = button("Back", closeUnlessWorking, { autofocus: irreversible });
  const confirm = h("button", { class: danger ? "primary danger" : "primary" }, verb);
  const form = h("form", { class: "stack", novalidate: true },
    h("h2", { id: "question" }, title),
    h("p", { id: "consequence", class: "muted" }, text),
    content,
    alert.element,
    status,
    h("div", { class: "actions" }, back, confirm));
  const dialog = h("dialog", { "aria-labelledby": "question", "aria-describedby": "consequence" }, form);
  const keyAtFirst = currentAccount()?.key;
  let isWorking = false;
  let wasTried = false;

  function closeUnlessWorking() {
    if (!isWorking) dialog.close();
  }

  /** @param {boolean} working */
  function setWorking(working) {
    isWorking = working;
    back.ariaDisabled = working ? "true" : null;
    dialog.setAttribute("closedby", working ? "none" : "closerequest");
    fill(status, working && WORKING);
  }

  async function submit() {
    clearMistakes(form);
    try {
      // A refused key makes another app the current one, and the change is not meant for that app.
      if (currentAccount()?.key !== keyAtFirst) throw new Problem(KEY_REFUSED);
      const [unfinished] = unfinishedControls(form);
      if (unfinished) throw unfinished;
      wasTried = Boolean(act);
      setWorking(true);
      await act?.();
      dialog.close("done");
    } catch (error) {
      if (!markRefusal(form, error)) throw error;
    } finally {
      setWorking(false);
    }
  }

  /** A browser that does not know `closedby` would still close the dialog on Escape. @param {KeyboardEvent} event */
  function ignoreEscapeWhileWorking(event) {
    if (isWorking && event.key === "Escape") event.preventDefault();
  }

  async function submitAndReport() {
    await alert.attempt(submit, UNANSWERED);
    // The next try may overrule a conflict, so a second Enter must not make it before the reason has been read.
    if (alert.isShown) alert.element.focus({ preventScroll: true });
  }

  form.addEventListener("submit", oneAtATime(confirm, submitAndReport));
  // One refusal is shown at a time, and any field may be the one that mends it.
  form.addEventListener("input", () => clearMistakes(form));
  if (irreversible) form.addEventListener("keydown", ignoreEnterInField);
  const open = new AbortController();
  addEventListener("keydown", ignoreEscapeWhileWorking, { signal: open.signal });
  addEventListener("popstate", closeUnlessWorking, { signal: open.signal });

  const opener = document.activeElement;
  clearNotice();
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      open.abort();
      dialog.remove();
      if (!opener?.isConnected && document.activeElement === document.body) focusHeading();
      // A try that failed counts too, since only its answer may have been lost.
      if (wasTried) dataChanged.announce();
      resolve(dialog.returnValue === "done");
    });
  });
}
