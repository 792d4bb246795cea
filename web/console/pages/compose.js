// Writes a broadcast, shows what it would do, and sends it.

import { advancedFields } from "../compose/advanced-fields.js";
import { audienceFields } from "../compose/audience-fields.js";
import { Controls } from "../compose/controls.js";
import { startCorrection } from "../compose/correction.js";
import { Draft } from "../compose/draft.js";
import { filingFields } from "../compose/filing-fields.js";
import { languageFields, messageFields, variantFields } from "../compose/message-fields.js";
import { outlook, timing } from "../compose/outlook.js";
import { Pointer } from "../compose/pointer.js";
import { Reading } from "../compose/reading.js";
import { samples } from "../compose/samples.js";
import { send } from "../compose/send.js";
import { go } from "../lib/address.js";
import { Alert } from "../lib/alert.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { may } from "../lib/rights.js";
import { button, card, ignoreEnterInField, mutedText, oneAtATime, pageHeader } from "../lib/widgets.js";
import { preview } from "../parts/preview.js";

/** @import { Page, Visit } from "../lib/types.js" */

const TYPING_PAUSE_MS = 300;
const REPLACED_TOO = " with its retries and corrections, and cancels what is left of them.";
const UNANSWERED = "The last try got no answer, so it may have been sent. Sending again will not send it twice.";

/** @param {Visit} visit @param {Draft} draft */
function composeForm(visit, draft) {
  const { signal } = visit;
  const form = h("form", { class: "columns", novalidate: true });
  const controls = new Controls(draft, signal);
  const pointer = new Pointer(form, draft);
  const alert = new Alert();
  const reach = outlook(visit, pointer);
  const personal = samples(signal);
  const screen = h("div");
  const when = mutedText();
  const submit = h("button", { class: "primary" });
  const unanswered = h("p", { class: "caution", role: "status" });
  form.append(
    h("div", { class: "stack" },
      audienceFields(controls),
      messageFields(controls),
      personal.element,
      languageFields(controls),
      variantFields(controls),
      filingFields(controls),
      advancedFields(controls)),
    h("div", { class: "stack sticky" },
      card("Preview", screen),
      card("Reach", reach.size, when, submit, alert.element, unanswered, reach.warnings),
      h("details", { class: "card" }, h("summary", {}, "Provider messages"), reach.messages)));

  /** @param {Reading} reading */
  function redraw(reading) {
    const first = reading.previews.get(draft.rows("variants")[0])?.content ?? reading.notification;
    fill(screen, preview(first, "Your notification appears here."));
    for (const [row, { heading, content }] of reading.previews) {
      const place = /** @type {Element} */ (form.querySelector(`[data-preview="${row}"]`));
      fill(place, h("h3", {}, heading), preview(content));
    }
    personal.element.hidden = !reading.message.template || !may("subscribers");
    fill(when, timing(reading));
    fill(submit, draft.text("send_at") || draft.text("local_time") ? "Schedule broadcast" : "Send broadcast");
    fill(unanswered, draft.unanswered && UNANSWERED);
  }

  /** @param {Reading} reading */
  function askService(reading) {
    reach.update(reading);
    personal.update(reading);
  }

  async function sendAndShow() {
    try {
      const sent = await send(visit, draft, pointer);
      if (sent && !signal.aborted) go(`#/broadcasts/${sent.id}`);
    } finally {
      // A second send may have made the draft a correction of the first.
      const replaces = /** @type {HTMLInputElement} */ (form.elements.namedItem("replaces"));
      replaces.value = draft.text("replaces");
      redraw(new Reading(draft));
    }
  }

  let typingTimer = 0;
  form.addEventListener("input", () => {
    const reading = new Reading(draft);
    draft.save();
    redraw(reading);
    alert.clear();
    pointer.clearMended(reading.mistakes);
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => askService(reading), TYPING_PAUSE_MS);
  });
  // Enter in a field would send a half-written broadcast.
  form.addEventListener("keydown", ignoreEnterInField);
  form.addEventListener("submit", oneAtATime(submit, () => alert.attempt(sendAndShow)));
  const atFirst = new Reading(draft);
  redraw(atFirst);
  askService(atFirst);
  return form;
}

/** @param {Draft} draft */
async function startAgain(draft) {
  const question = { title: "Discard this draft?", text: "What you have written is lost.", verb: "Discard" };
  if (!(await ask({ ...question, danger: true }))) return;
  draft.discard();
  go(location.hash);
}

/** With an id, it starts as a copy of that broadcast. @type {Page} */
export function composePage(visit) {
  const { account, id, signal } = visit;
  const draft = new Draft(account.name, id);
  const discard = button("Discard draft", () => startAgain(draft));
  const original = h("a", { href: `#/broadcasts/${encodeURIComponent(id)}` }, "this broadcast");
  const header = id
    ? pageHeader("Correction", ["It replaces ", original, REPLACED_TOO], discard)
    : pageHeader("Compose", "One message, to every channel that the audience is on.", discard);
  if (!id || !draft.isEmpty) return [header, composeForm(visit, draft)];

  const alert = new Alert();
  alert.persist(signal, async () => {
    await startCorrection(draft, id, signal);
    alert.element.after(composeForm(visit, draft));
  });
  return [header, alert.element];
}
