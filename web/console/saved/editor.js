// The form that makes or edits a stored template or a saved segment. It never overwrites another's change unasked.

import { Controls } from "../compose/controls.js";
import { Draft } from "../compose/draft.js";
import { Pointer } from "../compose/pointer.js";
import { Reading } from "../compose/reading.js";
import { go } from "../lib/address.js";
import { Alert } from "../lib/alert.js";
import { fitsInPath, pathIn } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { isSameJson, parseExactly } from "../lib/json.js";
import { showNotice } from "../lib/notice.js";
import { Problem, isPassing } from "../lib/problem.js";
import { TYPING_PAUSE_MS } from "../lib/timing.js";
import { readVersion, saveOver } from "../lib/versions.js";
import { field, ignoreEnterInField, oneAtATime } from "../lib/widgets.js";

/** @import { Visit } from "../lib/types.js" */
/** @import { Version } from "../lib/versions.js" */
/** @import { SavedKind } from "./kind.js" */

const NAME_FIELD = "saved_name";
const UNANSWERED = "It may have been saved all the same. Saving again does no harm.";

/** The body that the form would send for a stored one. @param {SavedKind} kind @param {object} stored */
function bodyOf(kind, stored) {
  // This draft belongs to no app, so it starts empty.
  const draft = new Draft("", "");
  kind.copy(draft, stored);
  return kind.body(new Reading(draft));
}

/** @param {SavedKind} kind @param {Draft} draft @param {Version<object>} version */
export function startEdit(kind, draft, { value, etag }) {
  kind.copy(draft, value);
  draft.basis = { etag, json: JSON.stringify(bodyOf(kind, value)) };
}

/** @param {string} name */
function nameMistakes(name) {
  if (!name) return [new Problem("Give it a name, by which a send will ask for it.", { field: NAME_FIELD })];
  if (!fitsInPath(name)) return [new Problem("Choose a name that is more than dots.", { field: NAME_FIELD })];
  return [];
}

/** @param {SavedKind} kind @param {Version<object> | null} theirs @returns {Promise<boolean>} */
function askToOverwrite(kind, theirs) {
  const deleted = "Nothing was saved. You can make it again, as you have written it.";
  const changed = "Nothing was saved. Their version is below, and yours stays in the form if you go back.";
  return ask({
    title: `Somebody else has ${theirs ? "changed" : "deleted"} this ${kind.noun}`,
    text: theirs ? changed : deleted,
    verb: theirs ? "Replace theirs" : "Make it again",
    irreversible: true,
    content: theirs ? kind.details(theirs.value) : [],
  });
}

/**
 * @param {SavedKind} kind
 * @param {string} name
 * @param {object} body
 * @param {Draft} draft
 * @returns {Promise<boolean>} Whether it is stored now.
 */
async function store(kind, name, body, { basis }) {
  const path = pathIn(kind.list, name);
  let etag = basis?.etag;
  while (!(await saveOver(path, body, etag))) {
    const theirs = await readVersion(path);
    // The other writer may have been an earlier try whose answer was lost.
    if (theirs && isSameJson(bodyOf(kind, theirs.value), body)) return true;
    if (!basis) throw new Problem("This name is taken. Choose another, or edit that one.", { field: NAME_FIELD });
    if (!(await askToOverwrite(kind, theirs))) return false;
    etag = theirs?.etag;
  }
  return true;
}

/** @param {SavedKind} kind @param {Visit} visit @param {Draft} draft @param {string} storedName Empty for a new one. */
export function editorForm(kind, visit, draft, storedName) {
  const form = h("form", { class: "columns", novalidate: true });
  const controls = new Controls(draft, visit.signal);
  const pointer = new Pointer(form, draft);
  const alert = new Alert();
  const parts = kind.parts({ visit, form, controls, pointer });
  const submit = h("button", { class: "primary" }, `Save ${kind.noun}`);
  const nameInput = controls.input(NAME_FIELD, { autocapitalize: "off" });
  const nameField = field("Name", nameInput, "A send asks for it by this. It cannot be changed afterwards.");
  form.append(
    h("div", { class: "stack" }, !storedName && h("section", { class: "card" }, nameField), parts.fields),
    h("div", { class: "stack sticky" },
      parts.outlook,
      h("section", { class: "card" }, h("small", {}, kind.consequence), submit, alert.element, parts.warnings)));

  const name = () => storedName || draft.text(NAME_FIELD).trim();

  /** @param {Reading} reading */
  function mistakesIn(reading) {
    const own = reading.mistakes.filter(({ field = "" }) => kind.hasField(field));
    return [...nameMistakes(name()), ...own];
  }

  /** A draft without a change is not kept, since it would hide later versions. @param {Reading} reading */
  function keepIfChanged(reading) {
    const { basis } = draft;
    const isReadable = mistakesIn(reading).length === 0;
    if (basis && isReadable && isSameJson(parseExactly(basis.json), kind.body(reading))) draft.discard();
    else draft.save();
  }

  async function save() {
    const reading = new Reading(draft);
    if (pointer.mark([...pointer.unfinished(), ...mistakesIn(reading)])) return;
    const savedName = name();
    try {
      if (!(await store(kind, savedName, kind.body(reading), draft))) return;
    } catch (error) {
      if (!(error instanceof Problem) || isPassing(error)) throw error;
      if (error.field === "name") error.field = NAME_FIELD;
      if (pointer.mark([error])) return;
      throw error;
    }
    draft.discard();
    if (!visit.signal.aborted) go(`#/${kind.list}`);
    showNotice(`The ${kind.noun} “${savedName}” is saved.`);
  }

  let typingTimer = 0;
  form.addEventListener("input", () => {
    const reading = new Reading(draft);
    keepIfChanged(reading);
    parts.redraw(reading);
    alert.clear();
    pointer.clearMended(mistakesIn(reading));
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => parts.askService(reading), TYPING_PAUSE_MS);
  });
  // Enter in a field would save half of it, which senders would use at once.
  form.addEventListener("keydown", ignoreEnterInField);
  form.addEventListener("submit", oneAtATime(submit, () => alert.attempt(save, UNANSWERED)));
  const atFirst = new Reading(draft);
  parts.redraw(atFirst);
  parts.askService(atFirst);
  return form;
}
