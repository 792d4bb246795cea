import { currentAccount } from "../lib/session.js";
import { card, field } from "../lib/widgets.js";
import { nameChips } from "../parts/chips.js";
import { row } from "./controls.js";

/** @import { Controls } from "./controls.js" */

/** @param {Controls} controls */
export function filingFields(controls) {
  const placeholder = currentAccount()?.grant?.categories ? "Choose one" : "None";
  const category = controls.input("category", { placeholder, autocapitalize: "off" });
  const chips = nameChips("categories", controls.signal, (name) => {
    category.value = name;
    category.dispatchEvent(new Event("input", { bubbles: true }));
  });
  return card("Category and name",
    row(
      field("Category", category, "Its mutes, cap and quiet hours apply."),
      field("Broadcast's name", controls.input("name"), "To find it by. Readers never see it.")),
    chips);
}
