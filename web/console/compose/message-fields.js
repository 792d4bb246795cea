// The fields of the notification, and the same again for each language and variant.

import { h } from "../lib/dom.js";
import { card, field } from "../lib/widgets.js";
import { row } from "./controls.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Controls } from "./controls.js" */
/** @import { Draft } from "./draft.js" */

const MOST_ACTIONS = 3;
const MOST_LANGUAGES = 200;
const MOST_VARIANTS = 8;

/** The place of a row's preview, which the page fills in. @param {string} row */
const previewOf = (row) => h("div", { class: "stack tight", "data-preview": row });

/**
 * A language's buttons replace all of the message's, so they start as a copy of those.
 * @param {Draft} draft
 * @param {string} list
 */
function addAction(draft, list) {
  const originals = draft.rows(list).length === 0 ? draft.rows("notification.actions") : [];
  for (const original of originals) {
    const copy = draft.newRow(list);
    for (const member of ["id", "title", "url"]) draft.edit(`${copy}.${member}`, draft.text(`${original}.${member}`));
  }
  if (originals.length > 0) return;
  const added = draft.newRow(list);
  draft.edit(`${added}.id`, `button-${Number(added.split(".").at(-1)) + 1}`);
}

/** @param {Controls} controls @param {string} list */
function actionFields(controls, list) {
  const fields = (/** @type {string} */ action) => [
    row(
      field("Label", controls.input(`${action}.title`, { dir: "auto" })),
      field("Id", controls.input(`${action}.id`), "Tells your site which button it was.")),
    field("Button's URL", controls.link(`${action}.url`)),
  ];
  const add = () => addAction(controls.draft, list);
  const { groups, adder } = controls.rows({ list, noun: "button", most: MOST_ACTIONS, add, fields });
  return [groups, adder];
}

/** @param {Controls} controls @param {string} part */
function contentFields(controls, part) {
  const sound = controls.input(`${part}.sound`);
  function showSilence() {
    sound.disabled = Boolean(controls.draft.text(`${part}.silent`));
  }
  showSilence();
  return [
    field("Title", controls.input(`${part}.title`, { dir: "auto" })),
    field("Body", controls.textarea(`${part}.body`, { dir: "auto" })),
    field("URL to open", controls.link(`${part}.url`)),
    controls.folded({}, "More", "Pictures, sound, badge, buttons",
      row(field("Icon", controls.link(`${part}.icon`)), field("Image", controls.link(`${part}.image`))),
      row(
        h("div", {},
          field("Sound", sound, "The name of a sound in your app."),
          h("div", { class: "checks", oninput: showSilence },
            controls.choices("checkbox", `${part}.silent`, { on: "No sound" }))),
        field("Badge", controls.input(`${part}.badge`), "On the app's icon. 0 clears it.")),
      row(
        field("Thread", controls.input(`${part}.thread`), "iPhones group notifications by it."),
        field("iOS category", controls.input(`${part}.ios_category`)),
        field("Android channel", controls.input(`${part}.android_channel`))),
      actionFields(controls, `${part}.actions`)),
  ];
}

/** @param {Controls} controls @param {Child[]} introduction Says how the texts are filled in. */
export function messageFields(controls, introduction) {
  const dataHint = "A JSON object for your app. Alone, it makes a silent message.";
  return card("Message",
    introduction,
    contentFields(controls, "notification"),
    field("Data", controls.json("data", '{"order": 42}'), dataHint));
}

/** @param {Controls} controls @param {string} list */
function languageRows(controls, list) {
  const fields = (/** @type {string} */ language) => [
    field("Language", controls.input(`${language}.tag`, { autocapitalize: "off" }), "A tag such as ko or pt-BR."),
    ...contentFields(controls, language),
    previewOf(language),
  ];
  const add = () => controls.draft.edit(`${controls.draft.newRow(list)}.tag`, "");
  const { groups, adder } = controls.rows({ list, noun: "language", most: MOST_LANGUAGES, add, fields });
  return [groups, adder];
}

/** @param {Controls} controls */
export function variantFields(controls) {
  const { draft } = controls;
  const fields = (/** @type {string} */ variant) => [
    row(
      field("Variant's name", controls.input(`${variant}.name`)),
      field("Weight", controls.input(`${variant}.weight`, { inputmode: "decimal", placeholder: "1" }),
        "Its share of the audience, against the others' weights.")),
    ...contentFields(controls, `${variant}.notification`),
    previewOf(variant),
    controls.folded({}, "Its languages", "They go over the message's", languageRows(controls, `${variant}.languages`)),
  ];
  function add() {
    do {
      const taken = draft.rows("variants").map((variant) => draft.text(`${variant}.name`));
      draft.edit(`${draft.newRow("variants")}.name`, [..."abcdefgh"].find((name) => !taken.includes(name)) ?? "");
    } while (draft.rows("variants").length < 2);
  }
  const { groups, adder } = controls.rows({ list: "variants", noun: "variant", most: MOST_VARIANTS, add, fields });
  return card("Tracking and variants",
    h("div", {},
      h("div", { class: "checks" }, controls.choices("checkbox", "track", { on: "Count who receives and clicks it" })),
      h("small", {}, "With variants, each person gets one of them. A variant's empty field is the message's.")),
    groups,
    adder);
}

/** @param {Controls} controls */
export function languageFields(controls) {
  return card("Languages",
    h("p", { class: "muted" }, "Recipients get their own language if it is here. An empty field is the message's."),
    languageRows(controls, "languages"));
}
