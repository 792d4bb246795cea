// The saved segments.

import { h } from "../lib/dom.js";
import { audienceText } from "../lib/format.js";
import { empty, pageHeader, table } from "../lib/widgets.js";
import { savedLink } from "../parts/links.js";
import { PagedList } from "../parts/paged-list.js";
import { newLink, rowActions } from "../saved/actions.js";
import { SEGMENT } from "../saved/segment-kind.js";

/** @import { Page, SavedSegment } from "../lib/types.js" */

/** @param {SavedSegment} segment */
function row(segment) {
  return [
    savedLink("segments", segment.name),
    h("span", { class: "prose" }, audienceText(segment.audience)),
    rowActions(SEGMENT, segment),
  ];
}

/** @param {SavedSegment[]} items */
function render(items) {
  if (items.length > 0) return table(["Name", "Audience", ""], items.map(row));
  return empty("No segments yet", "Save an audience that you send to again and again.");
}

/** @type {Page} */
export function segmentsPage({ signal }) {
  const list = new PagedList({ path: "segments", limit: 50, render, signal });
  list.load();
  return [
    pageHeader("Segments", "Saved audiences that a send asks for by name. Open one to see its size.", newLink(SEGMENT)),
    h("section", { class: "card" }, list.element),
  ];
}
