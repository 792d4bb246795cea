// Imports users or subscriptions from a file. Every change of the form makes a dry run, which stores nothing.

import { ambiguousColumn } from "../import/ambiguity.js";
import { importFields } from "../import/fields.js";
import { fileRefusal, needsDeclaration } from "../import/refusals.js";
import { reportDetails, rowsToStore } from "../import/report.js";
import { Progress, askToImport, dryRun } from "../import/run.js";
import { Alert } from "../lib/alert.js";
import { fill, h } from "../lib/dom.js";
import { dataChanged } from "../lib/events.js";
import { counted } from "../lib/format.js";
import { clearMistakes, markMistake } from "../lib/mistakes.js";
import { Problem, isPassing } from "../lib/problem.js";
import { latestOnly } from "../lib/timing.js";
import { button, card, mutedText, pageHeader } from "../lib/widgets.js";

/** @import { ImportRequest } from "../import/fields.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { ImportReport, Page } from "../lib/types.js" */

/** @type {Page} */
export function importPage({ signal }) {
  const fields = importFields();
  const form = h("form", { class: "card", "aria-label": "File to import" }, fields.elements);
  const alert = new Alert();
  const outcome = h("div", { "aria-live": "polite" });
  const nextSignal = latestOnly(signal);
  /** While the import's dialog is open, the dry run that it asks about stays, and a new one only becomes due. */
  let isImporting = false;
  let isCheckDue = false;

  /**
   * Its controls belong to one dry run, so they are replaced whole.
   * @param {string} title
   * @param {...(Child | Child[])} content
   */
  function showOutcome(title, ...content) {
    const hadFocus = outcome.contains(document.activeElement);
    const shown = card(title, ...content);
    outcome.replaceChildren(shown);
    if (hadFocus) shown.focus();
  }

  /** @param {ImportRequest} request @param {ImportReport} expected */
  async function importForGood(request, expected) {
    isImporting = true;
    const report = await askToImport(request, expected);
    isImporting = false;
    if (report) {
      fields.forgetFile();
      showOutcome("Imported", reportDetails(report));
    } else if (isCheckDue) {
      // An import that failed may have stored some of its rows.
      check();
    }
  }

  /** @param {ImportRequest} request @param {ImportReport} report */
  function showDryRun(request, report) {
    const rows = rowsToStore(report);
    const start = button(`Import ${counted(rows, "row")}`, () => importForGood(request, report), { class: "primary" });
    showOutcome("Dry run",
      h("div", { class: "page-header" },
        mutedText(rows > 0 ? "Nothing is stored yet. This is what the import would do." : "No row would be stored."),
        rows > 0 && start),
      reportDetails(report));
  }

  /** @param {Problem} problem */
  function showRefusal(problem) {
    if (needsDeclaration(problem)) return showOutcome("Dry run", ambiguousColumn(problem));
    fill(outcome);
    const { field = "file", message } = fileRefusal(problem);
    const control = /** @type {HTMLElement} */ (form.elements.namedItem(field));
    markMistake(control, message);
    // The focus stays where it is, since the operator may be typing by now.
    control.scrollIntoView({ block: "nearest" });
  }

  function check() {
    isCheckDue = isImporting;
    if (isCheckDue) return;
    const latest = nextSignal();
    const request = fields.read();
    clearMistakes(form);
    alert.clear();
    if (!request) return fill(outcome);
    const progress = new Progress();
    showOutcome("Dry run", progress.element);
    alert.persist(latest, async () => {
      try {
        showDryRun(request, await dryRun(request, progress, latest));
      } catch (error) {
        latest.throwIfAborted();
        if (!(error instanceof Problem) || isPassing(error)) throw error;
        showRefusal(error);
      }
    });
  }

  form.addEventListener("change", check);
  form.addEventListener("submit", (event) => event.preventDefault());
  dataChanged.listen(signal, check);
  return [
    pageHeader("Import", "Choose a file, and see what it would do before anything is stored."),
    form,
    alert.element,
    outcome,
  ];
}
