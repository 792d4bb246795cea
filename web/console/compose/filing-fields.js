import { currentAccount } from "../lib/session.js";
import { card, field } from "../lib/widgets.js";
import { nameChips } from "../parts/chips.js";
import { announce, row } from "./controls.js";

/** @import { Controls } from "./controls.js" */

/** @param {Controls} controls */
function categoryField(controls) {
  const placeholder = currentAccount()?.grant?.categories ? "Choose one" : "None";
  const input = controls.input("category", { placeholder, autocapitalize: "off" });
  const chips = nameChips("categories", controls.signal, (name) => {
    input.value = name;
    announce(input);
  });
  return { element: field("Category", input, "Its mutes, cap and quiet hours apply."), chips };
}

/** @param {Controls} controls */
export function templateFilingFields(controls) {
  const { element, chips } = categoryField(controls);
  return card("Rules", element, chips);
}

/** @param {Controls} controls */
export function filingFields(controls) {
  const { element, chips } = categoryField(controls);
  return card("Category and name",
    row(element, field("Broadcast's name", controls.input("name"), "To find it by. Readers never see it.")),
    chips);
}
