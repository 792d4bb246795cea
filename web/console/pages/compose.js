import { Problem, api, idempotencyKey, latestOnly } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { channelName, counted, number } from "../lib/format.js";
import { go } from "../lib/session.js";
import { Alert, card, facts, oneAtATime, pageHeader } from "../lib/widgets.js";
import { composeFields } from "../parts/compose-form.js";
import { readAudience, readChannels, readMessage, readNotification } from "../parts/draft.js";
import { preview } from "../parts/preview.js";

/** @import { AudienceSize, Page, ProviderMessage } from "../lib/types.js" */

const TYPING_PAUSE_MS = 300;

/** @param {AudienceSize} size @param {string[]} served */
function reach({ total, channels }, served) {
  const rows = Object.entries(channels).map(([channel, count]) =>
    [channelName(channel), number(count) + (count > 0 && !served.includes(channel) ? " (no credentials)" : "")]);
  return [h("p", { class: "total" }, counted(total, "recipient")), facts(rows)];
}

/** @param {Record<string, ProviderMessage>} messages */
function providerMessages(messages) {
  return Object.entries(messages).flatMap(([channel, { size, limit, ...shown }]) => [
    h("h3", {}, channelName(channel), h("small", {}, `${number(size)} of ${number(limit)} bytes`)),
    h("pre", { tabindex: 0 }, JSON.stringify(shown, null, 2)),
  ]);
}

/** Takes the focus to the field at fault. @param {HTMLFormElement} form @param {unknown} error */
function pointAt(form, error) {
  const path = error instanceof Problem ? `${error.field}.` : "";
  const controls = /** @type {HTMLInputElement[]} */ ([...form.elements]);
  const control = controls.find(({ name }) => name && path.startsWith(`${name}.`));
  control?.closest("details")?.setAttribute("open", "");
  control?.setAttribute("aria-invalid", "true");
  control?.focus();
}

/** @type {Page} */
export function composePage({ account, query, signal }) {
  const [alert, countAlert] = [new Alert(), new Alert()];
  const [screen, size] = [h("div"), h("div", { class: "stack tight", role: "status" })];
  const messages = h("div", { class: "stack tight" });
  const submit = h("button", { class: "primary" });
  const form = h("form", { class: "columns" },
    h("div", { class: "stack" }, composeFields(query, signal)),
    h("div", { class: "stack sticky" },
      card("Preview", screen),
      card("Reach", size, countAlert.element, alert.element, submit),
      h("details", { class: "card" }, h("summary", {}, "Provider messages"), messages)));

  const [nextCount, nextDryRun] = [latestOnly(signal), latestOnly(signal)];
  // One key for one wording, so that sending again after a lost answer cannot send twice.
  let key = idempotencyKey();
  let countedAudience = "";
  let timer = 0;

  /** @param {FormData} values */
  async function count(values) {
    const audience = readAudience(values);
    // Counting walks the whole audience, so it is not repeated while the message is typed.
    if (JSON.stringify(audience) === countedAudience) return;
    countedAudience = JSON.stringify(audience);
    const signal = nextCount();
    fill(size, h("p", { class: "muted" }, audience ? "Counting…" : "Choose an audience to see its size."));
    await countAlert.attempt(async () => {
      if (!audience) return;
      fill(size, reach(await api("POST", "audience/count", { body: audience, signal }), account.channels));
    });
    if (countAlert.element.textContent) [size.textContent, countedAudience] = ["", ""];
  }

  /** @param {FormData} values */
  async function dryRun(values) {
    const signal = nextDryRun();
    fill(messages, h("p", { class: "muted" }, "Write a message to see what each provider would get."));
    const message = readMessage(values);
    if (!message.notification && !message.data && !message.webpush) return;
    // For nobody, which gives the same messages without another count.
    const body = { ...message, audience: { subscriptions: [], channels: readChannels(values) }, dry_run: true };
    fill(messages, providerMessages((await api("POST", "broadcasts", { body, signal })).messages));
  }

  function update() {
    const values = new FormData(form);
    for (const part of form.querySelectorAll("[data-to]")) {
      part.toggleAttribute("hidden", part.getAttribute("data-to") !== values.get("to"));
    }
    form.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
    fill(screen, preview(readNotification(values), "Your notification appears here."));
    fill(submit, values.get("send_at") ? "Schedule broadcast" : "Send broadcast");
    key = idempotencyKey();
    clearTimeout(timer);
    timer = setTimeout(() => Promise.all([count(values), alert.attempt(() => dryRun(values))]), TYPING_PAUSE_MS);
  }

  async function send() {
    const [values, headers] = [new FormData(form), { "idempotency-key": key }];
    const audience = readAudience(values);
    // A dry run that ended later would clear the reason for a refusal.
    clearTimeout(timer);
    nextDryRun();
    count(values);
    if (!audience) throw new Problem(`Name the ${values.get("to")} to send to.`, `audience.${values.get("to")}`);
    const body = { audience, ...readMessage(values) };
    if (values.get("to") === "all") {
      const { total } = (await api("POST", "broadcasts", { body: { ...body, dry_run: true }, signal })).audience;
      const text = `This goes to ${counted(total, "recipient")} of the app “${account.name}”. `
        + "What has been sent cannot be called back.";
      if (!(await ask({ title: "Send to everyone?", text, verb: "Send to everyone" }))) return;
    }
    const { id } = await api("POST", "broadcasts", { body, headers });
    if (!signal.aborted) go(`#/broadcasts/${id}`);
    // The page changes a moment later, and until then a click must still find the button busy.
    if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve));
  }

  form.addEventListener("input", update);
  // Enter in a field would send a half-written broadcast.
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target instanceof HTMLInputElement) event.preventDefault();
  });
  // The browser cannot point at a half-filled date inside a closed part.
  form.addEventListener("invalid", ({ target }) => {
    /** @type {Element} */ (target).closest("details")?.setAttribute("open", "");
  }, true);
  form.addEventListener("submit", oneAtATime(submit, () => alert.attempt(() => send().catch((error) => {
    pointAt(form, error);
    throw error;
  }))));
  update();
  count(new FormData(form));
  return [pageHeader("Compose", "One message, to every channel that the audience is on."), form];
}
