import { h } from "../lib/dom.js";
import { CHANNELS, audienceText } from "../lib/format.js";
import { may, mayUseSegment } from "../lib/rights.js";
import { card, field } from "../lib/widgets.js";
import { announce, row } from "./controls.js";
import { afterFields, bandFields, exceptUsersField } from "./narrowing-fields.js";
import { SavedMenu } from "./saved-menu.js";
import { segmentFields } from "./segment-fields.js";

/** @import { SavedSegment } from "../lib/types.js" */
/** @import { Controls } from "./controls.js" */

const KINDS = { topics: "Topics", users: "Users", subscriptions: "Subscriptions", segment: "Segment", all: "Everyone" };

/** @param {Controls} controls @param {HTMLLabelElement} segmentChoice That of the kind "Segment". */
function savedSegmentField(controls, segmentChoice) {
  const { draft } = controls;
  const menu = new SavedMenu(controls, {
    list: "segments",
    name: "audience.segment",
    label: "Saved segment",
    mayUse: mayUseSegment,
    describe: (/** @type {SavedSegment} */ { audience }) =>
      [h("small", { class: "value" }, `${audienceText(audience)}. The other fields here narrow it.`)],
    onOffer() {
      segmentChoice.hidden = false;
    },
  });
  menu.select.addEventListener("input", () => {
    // Before any kind is chosen or any topic is typed, a segment is meant as the whole audience.
    if (draft.text("to") || draft.text("audience.topics")) return;
    const radio = /** @type {HTMLInputElement} */ (segmentChoice.control);
    radio.checked = true;
    announce(radio);
  });
  return menu.element;
}

/**
 * A second condition, which only a copy of a broadcast can have.
 * @param {Controls} controls
 * @param {string} name
 * @param {string} label
 */
function copiedField(controls, name, label) {
  return name in controls.draft.texts && field(label, controls.input(name));
}

/**
 * @param {Controls} controls
 * @param {{ ofSegment?: boolean }} [options] A saved segment can name neither another segment nor a broadcast.
 */
export function audienceFields(controls, { ofSegment = false } = {}) {
  const { draft } = controls;
  const topics = controls.input("audience.topics", { placeholder: "news, offers" });
  const users = controls.input("audience.users", { placeholder: "42, 43" });
  const subscriptions = controls.input("audience.subscriptions");
  const destinations = controls.input("audience.except_destinations");
  const channels = controls.choices("checkbox", "audience.channels", CHANNELS, Object.keys(CHANNELS));
  const parts = [
    { kinds: ["topics"], fields: [field("Topic names", topics), ...controls.chips("topics", topics)] },
    { kinds: ["users"], fields: [field("User ids", users)] },
    {
      kinds: ["subscriptions"],
      fields: [field("Subscription ids", subscriptions), copiedField(controls, "only.users", "Only of these users")],
    },
    { kinds: ["users", "subscriptions"], fields: [copiedField(controls, "only.topics", "Only with these topics")] },
  ];
  const boxes = parts.map(({ fields }) => h("div", { class: "stack tight" }, fields));
  function showKind() {
    const chosen = draft.text("to") || "topics";
    for (const [index, { kinds }] of parts.entries()) boxes[index].hidden = !kinds.includes(chosen);
  }
  showKind();

  const kinds = controls.choices("radio", "to", ofSegment ? { ...KINDS, segment: "Conditions" } : KINDS, ["topics"]);
  const segmentChoice = kinds[Object.keys(KINDS).indexOf("segment")];
  segmentChoice.hidden = !may("attributes") && draft.text("to") !== "segment";

  const unnamed = `The original went to ${draft.unnamed}. Fanfare keeps only their number, so name them again.`;
  return card("Audience",
    h("p", { class: "caution" }, draft.widening),
    draft.cautions.map((caution) => h("p", { class: "caution" }, caution)),
    draft.unnamed && h("p", { class: "caution" }, unnamed),
    h("fieldset", { "aria-label": "Send to", oninput: showKind }, h("div", { class: "segments" }, kinds)),
    boxes,
    !ofSegment && savedSegmentField(controls, segmentChoice),
    h("div", { class: "stack tight" }, segmentFields(controls)),
    row(field("Except topics", controls.input("audience.except_topics")), exceptUsersField(controls)),
    h("fieldset", {}, h("legend", {}, "Channels"), h("div", { class: "checks" }, channels)),
    bandFields(controls),
    !ofSegment && afterFields(controls),
    controls.folded({}, "Leave out destinations", "Such as Safari's push service",
      field("Except destinations", destinations), controls.chips("destinations", destinations)));
}
