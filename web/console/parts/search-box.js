// The box at the top of every page, which leads to the search's results.

import { go, readAddress } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { mayOpen } from "../lib/rights.js";
import { textInput } from "../lib/widgets.js";

/** Matches an endpoint, an APNs or FCM token, and a Firebase installation id. */
const DEVICE_ADDRESS = /^(https:\/\/\S+|\S{64,}|[c-f][\w-]{21})$/;

/** @param {URLSearchParams} query The search page's. */
export const searchedText = (query) => query.get("address") ?? query.get("q") ?? "";

/** What this key can find. */
export function searchable() {
  const people = mayOpen("users") ? ["user", "subscription", "token"] : [];
  const broadcasts = mayOpen("broadcasts") ? ["broadcast"] : [];
  return new Intl.ListFormat("en-GB", { type: "disjunction" }).format([...people, ...broadcasts]);
}

export function searchBox() {
  const { section, query } = readAddress();
  const input = textInput("search", {
    type: "search",
    "aria-label": "Search",
    placeholder: `Find a ${searchable()}`,
    value: section === "search" && searchedText(query),
  });

  /** @param {Event} event */
  function search(event) {
    event.preventDefault();
    const text = input.value.trim();
    if (!text) return;
    // A device's address is a secret, and under this name it stays out of the address bar.
    go("#/search", DEVICE_ADDRESS.test(text) ? { address: text } : { q: text });
  }

  return h("form", { class: "search", role: "search", onsubmit: search },
    h("div", { class: "field" }, input),
    h("button", {}, "Search"));
}
