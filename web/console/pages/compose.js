import { advancedFields } from "../compose/advanced-fields.js";
import { audienceFields } from "../compose/audience-fields.js";
import { Controls } from "../compose/controls.js";
import { copyBroadcast } from "../compose/copy.js";
import { Draft } from "../compose/draft.js";
import { filingFields } from "../compose/filing-fields.js";
import { languageFields, messageFields, variantFields } from "../compose/message-fields.js";
import { outlook, timing } from "../compose/outlook.js";
import { Pointer } from "../compose/pointer.js";
import { Reading } from "../compose/reading.js";
import { samples } from "../compose/samples.js";
import { send } from "../compose/send.js";
import { Alert } from "../lib/alert.js";
import { api } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { clearMistakesOnInput } from "../lib/mistakes.js";
import { may } from "../lib/rights.js";
import { go } from "../lib/session.js";
import { button, card, oneAtATime, pageHeader } from "../lib/widgets.js";
import { preview } from "../parts/preview.js";

/** @import { Page, Visit } from "../lib/types.js" */

const TYPING_PAUSE_MS = 300;
const UNANSWERED = "The last try got no answer, so it may have been sent. Sending again will not send it twice.";

/** @param {Visit} visit @param {Draft} draft */
function composeForm(visit, draft) {
  const { signal } = visit;
  const form = h("form", { class: "columns", novalidate: true });
  const [controls, pointer, alert] = [new Controls(draft, signal), new Pointer(form, draft), new Alert()];
  const [ahead, personal] = [outlook(visit, pointer), samples(signal)];
  const [screen, when, submit] = [h("div"), h("p", { class: "muted" }), h("button", { class: "primary" })];
  const unanswered = h("p", { class: "caution", role: "status" });
  form.append(
    h("div", { class: "stack" },
      audienceFields(controls), messageFields(controls), personal.element,
      languageFields(controls), variantFields(controls), filingFields(controls), advancedFields(controls)),
    h("div", { class: "stack sticky" },
      card("Preview", screen),
      card("Reach", ahead.size, when, submit, alert.element, unanswered, ahead.warnings),
      h("details", { class: "card" }, h("summary", {}, "Provider messages"), ahead.messages)));

  function redraw() {
    const reading = new Reading(draft);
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
    return reading;
  }

  async function sendAndShow() {
    try {
      const sent = await send(visit, draft, pointer);
      if (!sent || signal.aborted) return;
      go(`#/broadcasts/${sent.id}`);
      // The page changes a moment later, and until then a click must still find the button busy.
      await new Promise((resolve) => signal.addEventListener("abort", resolve));
    } finally {
      redraw();
    }
  }

  const lookAhead = (/** @type {Reading} */ reading) => [ahead, personal].forEach((part) => part.update(reading));
  let timer = 0;
  form.addEventListener("input", () => {
    const reading = redraw();
    clearTimeout(timer);
    timer = setTimeout(() => lookAhead(reading), TYPING_PAUSE_MS);
    draft.save();
  });
  clearMistakesOnInput(form);
  // Enter in a field would send a half-written broadcast.
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target instanceof HTMLInputElement) event.preventDefault();
  });
  form.addEventListener("submit", oneAtATime(submit, () => alert.attempt(sendAndShow, "Your draft is kept.")));
  lookAhead(redraw());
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
    ? pageHeader("Correction", ["It replaces ", original, ", and cancels what is left of it."], discard)
    : pageHeader("Compose", "One message, to every channel that the audience is on.", discard);
  if (!id || !draft.isEmpty) return [header, composeForm(visit, draft)];

  const alert = new Alert();
  alert.persist(signal, async () => {
    copyBroadcast(draft, await api("GET", `broadcasts/${encodeURIComponent(id)}`, { signal }));
    alert.element.after(composeForm(visit, draft));
  });
  return [header, alert.element];
}
