// The dialogs that make, edit and delete a category. A save never overwrites what somebody else has saved meanwhile.

import { api, nullIfMissing, pathIn } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { categoryRules } from "../lib/format.js";
import { isSameJson } from "../lib/json.js";
import { Problem, mayHaveArrived } from "../lib/problem.js";
import { readVersion, saveOver } from "../lib/versions.js";
import { field, textInput } from "../lib/widgets.js";

/** @import { Category } from "../lib/types.js" */
/** @import { Version } from "../lib/versions.js" */

const CONSEQUENCE = "It also holds for broadcasts that are under way.";

/** @param {string} name */
const pathOf = (name) => pathIn("categories", name);

/** @param {Category} category */
function categoryText(category) {
  const { title, description, parent } = category;
  const { cap, quietHours } = categoryRules(category);
  const parts = [
    cap ?? "No cap",
    quietHours ?? "No quiet hours",
    parent && `Its parent is “${parent}”`,
    title && `Its title is “${title}”`,
    description && `Its description is “${description}”`,
  ];
  return `${parts.filter(Boolean).join(". ")}.`;
}

/** @param {Category} category @param {Version<Category> | null} basis Null makes the category. */
function save({ name, ...members }, basis) {
  return saveOver(pathOf(name), members, basis?.etag);
}

/** @param {HTMLInputElement | HTMLTextAreaElement} control */
const unlessBlank = ({ value }) => (value.trim() ? value : undefined);

/** @param {Category[]} listed Those that could be its parent are suggested. @param {Category} [before] */
function categoryFields(listed, before) {
  const parents = listed.filter((one) => !one.parent && one.name !== before?.name);
  const suggestions = h("datalist", { id: "parent-names" }, parents.map(({ name }) => h("option", { value: name })));
  const parent = textInput("parent", { value: before?.parent, list: suggestions.id, placeholder: "None" });
  const title = h("input", { name: "title", value: before?.title, autocomplete: "off", dir: "auto" });
  const description = h("textarea", { name: "description", rows: 2, dir: "auto" }, before?.description);
  const limit = textInput("cap.limit", { value: before?.cap?.limit, inputmode: "numeric", placeholder: "No cap" });
  const per = textInput("cap.per", { value: before?.cap?.per ?? "24h" });
  const from = textInput("quiet_hours.from", { value: before?.quiet_hours?.from, type: "time" });
  const until = textInput("quiet_hours.until", { value: before?.quiet_hours?.until, type: "time" });
  return {
    elements: [
      h("div", { class: "condition" },
        field("At most", limit, "Broadcasts to one user."),
        field("Within", per, "Such as 24h or 7d.")),
      h("div", { class: "condition" },
        field("Quiet from", from, "On each reader's clock."),
        field("Quiet until", until)),
      field("Parent", parent, "Its mutes, cap and quiet hours apply as well."),
      suggestions,
      field("Title", title, "Readers' preferences list only the categories that have one."),
      field("Description", description),
    ],
    /** @param {string} name @returns {Category} */
    read(name) {
      const most = limit.value.trim();
      if (!/^\d{0,3}$/.test(most)) throw new Problem("", { code: "invalid_cap", field: limit.name });
      return {
        name,
        title: unlessBlank(title),
        description: unlessBlank(description),
        parent: parent.value === before?.parent ? parent.value : unlessBlank(parent)?.trim(),
        cap: most ? { limit: Number(most), per: per.value.trim() } : null,
        quiet_hours: from.value || until.value ? { from: from.value, until: until.value } : null,
      };
    },
  };
}

/** @param {Category[]} listed */
export function makeCategory(listed) {
  const nameInput = textInput("name");
  const rules = categoryFields(listed);
  /** The names that a try without an answer may have made. @type {Set<string>} */
  const unanswered = new Set();

  async function act() {
    const name = nameInput.value.trim();
    if (!name) throw new Problem("Name the category.", { field: "name" });
    const category = rules.read(name);
    const isSaved = await save(category, null).catch((error) => {
      if (mayHaveArrived(error)) unanswered.add(name);
      throw error;
    });
    if (isSaved) return;
    const stored = unanswered.has(name) && (await readVersion(pathOf(name)));
    if (stored && categoryText(stored.value) === categoryText(category)) return;
    throw new Problem("This name is taken. Edit that one.", { field: "name" });
  }

  const content = [field("Name", nameInput), ...rules.elements];
  return ask({ title: "New category", text: CONSEQUENCE, verb: "Save", content, act });
}

/** @param {Version<Category> | null} stored */
function conflict(stored) {
  const change = stored ? `changed this category meanwhile. It is now: ${categoryText(stored.value)}` : "deleted it.";
  return new Problem(`Nothing was saved, since somebody else has ${change} Save again to put yours in its place.`);
}

/**
 * Reads the category first, since the list's row may be out of date.
 * @param {string} name
 * @param {Category[]} listed
 * @param {AbortSignal} signal
 */
export async function editCategory(name, listed, signal) {
  let basis = await readVersion(pathOf(name), signal);
  if (!basis) throw new Problem(`Somebody has deleted the category “${name}”.`);
  const rules = categoryFields(listed, basis.value);
  const atFirst = rules.read(name);
  let wasTried = false;

  async function act() {
    const category = rules.read(name);
    if (!wasTried && isSameJson(category, atFirst)) return;
    wasTried = true;
    if (await save(category, basis)) return;
    basis = await readVersion(pathOf(name));
    // The other writer may have been an earlier try whose answer was lost.
    if (basis && categoryText(basis.value) === categoryText(category)) return;
    throw conflict(basis);
  }

  ask({ title: `Edit ${name}`, text: CONSEQUENCE, verb: "Save", content: rules.elements, act });
}

/** @param {string} name */
export function deleteCategory(name) {
  return ask({
    title: `Delete ${name}?`,
    text: "A send that names it is then refused. Those who have muted it keep that, in case it is made again.",
    verb: "Delete",
    danger: true,
    act: () => api("DELETE", pathOf(name)).catch(nullIfMissing),
  });
}
