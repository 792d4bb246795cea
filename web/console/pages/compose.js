// Writes a broadcast, shows what it would do, and sends it.

import { activityFields } from "../compose/activity-fields.js";
import { advancedFields } from "../compose/advanced-fields.js";
import { audienceFields } from "../compose/audience-fields.js";
import { Controls } from "../compose/controls.js";
import { discardButton } from "../compose/discard.js";
import { Draft } from "../compose/draft.js";
import { filingFields } from "../compose/filing-fields.js";
import { languageFields, messageFields, variantFields } from "../compose/message-fields.js";
import { outlook, timing } from "../compose/outlook.js";
import { Pointer } from "../compose/pointer.js";
import { drawPreviews } from "../compose/previews.js";
import { purposeOf } from "../compose/purposes.js";
import { Reading } from "../compose/reading.js";
import { samples } from "../compose/samples.js";
import { send } from "../compose/send.js";
import { templateFields } from "../compose/template-fields.js";
import { go } from "../lib/address.js";
import { Alert } from "../lib/alert.js";
import { fill, h } from "../lib/dom.js";
import { may } from "../lib/rights.js";
import { TYPING_PAUSE_MS } from "../lib/timing.js";
import { card, ignoreEnterInField, mutedText, oneAtATime, pageHeader } from "../lib/widgets.js";

/** @import { Page, Visit } from "../lib/types.js" */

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
  const template = templateFields(controls);
  const read = () => new Reading(draft, template.chosen());
  const screen = h("div");
  const when = mutedText();
  const submit = h("button", { class: "primary" });
  const unanswered = h("p", { class: "caution", role: "status" });
  const offersActivity = visit.account.channels.includes("apns") || Boolean(draft.text("live_activity.event"));
  form.append(
    h("div", { class: "stack" },
      audienceFields(controls),
      messageFields(controls, template.elements),
      personal.element,
      languageFields(controls),
      variantFields(controls),
      filingFields(controls),
      offersActivity && activityFields(controls),
      advancedFields(controls)),
    h("div", { class: "stack sticky" },
      card("Preview", screen),
      card("Reach", reach.size, when, submit, alert.element, unanswered, reach.warnings),
      h("details", { class: "card" }, h("summary", {}, "Provider messages"), reach.messages)));

  /** @param {Reading} reading */
  function redraw(reading) {
    drawPreviews(form, screen, reading);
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
      redraw(read());
    }
  }

  let typingTimer = 0;
  form.addEventListener("input", () => {
    const reading = read();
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
  const atFirst = read();
  redraw(atFirst);
  askService(atFirst);
  return form;
}

/** With an id, it starts as a copy of that broadcast. @type {Page} */
export function composePage(visit) {
  const { title, subtitle, subject, start } = purposeOf(visit);
  const draft = new Draft(visit.account.name, subject);
  const header = pageHeader(title, subtitle, discardButton(draft));
  if (!start || !draft.isEmpty) return [header, composeForm(visit, draft)];

  const alert = new Alert();
  alert.persist(visit.signal, async () => {
    await start(draft);
    alert.element.after(composeForm(visit, draft));
  });
  return [header, alert.element];
}
