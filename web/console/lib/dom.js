// Builds elements. Text only ever becomes a text node, so no data can become markup.

import { rememberFocus } from "./focus.js";

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

const ICONS = {
  overview: "M3 21h18M6 17v-6M12 17V4M18 17V8",
  broadcasts: "M4 6h16M4 12h16M4 18h10",
  compose: "M21 3 10 14M21 3l-7 18-4-7-7-4z",
  templates: "M5 3h9l5 5v13H5zM14 3v5h5M9 13h6M9 17h4",
  segments: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 3v9h9",
  subscriptions: "M7 2h10v20H7zM11 18h2",
  users: "M9 11a4 4 0 1 0 0-8 4 4 0 0 0 0 8M2 21a7 7 0 0 1 14 0M17 4a4 4 0 0 1 0 7M19 15a7 7 0 0 1 3 6",
  attributes: "M4 5h16v14H4zM4 10h16M10 5v14",
  import: "M12 15V3M7 8l5-5 5 5M4 15v6h16v-6",
  export: "M12 3v12M7 10l5 5 5-5M4 15v6h16v-6",
  categories: "M3 3h8l10 10-8 8L3 11zM7.5 7.5h.1",
  destinations: "M3 4h18v6H3zM3 14h18v6H3zM7 7h.1M7 17h.1",
  webhooks: "M9 15l6-6M11 6l1-1a5 5 0 0 1 7 7l-1 1M13 18l-1 1a5 5 0 0 1-7-7l1-1",
  keys: "M11 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0M11 12h10v4M17 12v3",
  audit: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 7v5l3 2",
  bell: "M6 9a6 6 0 0 1 12 0c0 6 2 8 2 8H4s2-2 2-8M10 21h4",
};

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function listens to the event of its name: `onclick`.
 * @param {(Child | Child[])[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : `${value}`);
  }
  element.append(...present(children));
  return element;
}

/** @param {(Child | Child[])[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.flat().filter(Boolean));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {...(Child | Child[])} children */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
}

/** @param {Element} parent @param {Node[]} wanted */
function patch(parent, wanted) {
  for (const [index, node] of wanted.entries()) {
    const old = parent.childNodes[index];
    if (!old) {
      parent.append(node);
    } else if (!old.isEqualNode(node)) {
      const differsOnlyInside = old instanceof Element && old.cloneNode().isEqualNode(node.cloneNode());
      if (differsOnlyInside) patch(old, [...node.childNodes]);
      else old.replaceWith(node);
    }
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * Replaces only the nodes that differ, so that a live page keeps its focus, selection and half-made click.
 * A node that stays keeps its old listeners: those that depend on data need a `data-key` that tells them apart.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function fill(parent, ...children) {
  const wanted = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  const restoreFocus = rememberFocus();
  patch(parent, wanted);
  restoreFocus();
}
