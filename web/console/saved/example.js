// What a template gives for values that are typed in, such as those that a backend sends as `variables`.

import { OBJECT } from "../compose/members.js";
import { samplesOf } from "../compose/samples.js";
import { Alert } from "../lib/alert.js";
import { fill, h } from "../lib/dom.js";
import { isAbort, isPassing } from "../lib/problem.js";
import { latestOnly } from "../lib/timing.js";
import { card, field, mutedText, prose } from "../lib/widgets.js";
import { plainly, templateFailure } from "../lib/wording.js";
import { preview } from "../parts/preview.js";

/** @import { Controls } from "../compose/controls.js" */
/** @import { Reading } from "../compose/reading.js" */

/** @param {string} text */
const caution = (text) => h("p", { class: "caution" }, prose(text));

/** @param {Controls} controls */
export function example(controls) {
  const { draft } = controls;
  const alert = new Alert();
  const nextSignal = latestOnly(controls.signal);
  const result = h("div", { class: "example", "aria-live": "polite" });

  /** @param {Reading} reading @param {AbortSignal} signal */
  async function render({ hasMessage, message }, signal) {
    const values = draft.text("example.values").trim();
    if (!values) return null;
    if (!hasMessage) return mutedText("Finish the message to see it with these values.");
    try {
      const locale = draft.text("example.locale").trim() || undefined;
      // It is a dry run, so the token is never used.
      const recipient = { channel: "fcm", token: "example", locale, variables: OBJECT.read(values) };
      const [sample] = await samplesOf(message, { recipients: [recipient] }, signal);
      if (sample?.error) return caution(`Nothing would be sent. ${templateFailure(sample.error)}`);
      return preview(sample?.notification, "No notification.");
    } catch (error) {
      if (isAbort(error) || isPassing(error)) throw error;
      return caution(plainly(error));
    }
  }

  const values = controls.json("example.values", '{"first_name": "Ana", "order": 1001}');
  const locale = controls.input("example.locale", { placeholder: "en", autocapitalize: "off" });
  return {
    element: card("Try it",
      field("Example values", values, "A JSON object, in place of a recipient's attributes. It is not saved."),
      field("Example's language", locale),
      alert.element,
      result),
    /** @param {Reading} reading */
    update(reading) {
      const latest = nextSignal();
      alert.persist(latest, async () => fill(result, await render(reading, latest)));
    },
  };
}
