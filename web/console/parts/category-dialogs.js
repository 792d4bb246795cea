// The dialogs that make, edit and delete a category. A save never overwrites what somebody else has saved meanwhile.

import { api, apiWithHeaders, nullIfMissing, pathIn } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { categoryRules } from "../lib/format.js";
import { Problem, hasCode, mayHaveArrived } from "../lib/problem.js";
import { field, textInput } from "../lib/widgets.js";

/** @import { Category } from "../lib/types.js" */
/** @typedef {{ category: Category, etag: string }} Version */

const CONSEQUENCE = "It also holds for broadcasts that are under way.";

/** @param {string} name @param {AbortSignal} [signal] @returns {Promise<Version | null>} */
async function readVersion(name, signal) {
  const read = await apiWithHeaders("GET", pathIn("categories", name), { signal }).catch(nullIfMissing);
  if (!read) return null;
  // A proxy that compresses the answer marks its tag as weak, and `If-Match` accepts no weak tag.
  const etag = read.headers.get("etag")?.replace(/^W\//, "") ?? "";
  return { category: read.answer, etag };
}

/** @param {Category} category */
function rulesText(category) {
  const { cap, quietHours } = categoryRules(category);
  return `${cap ?? "No cap"}. ${quietHours ?? "No quiet hours"}.`;
}

/**
 * @param {Category} category
 * @param {Version | null} basis What the change goes over. Null makes the category.
 * @returns {Promise<boolean>} Whether the stored category still was the basis, so that it was saved.
 */
async function saveOver({ name, ...rules }, basis) {
  /** @type {Record<string, string>} */
  const headers = basis ? { "if-match": basis.etag } : { "if-none-match": "*" };
  try {
    await api("PUT", pathIn("categories", name), { body: rules, headers });
    return true;
  } catch (error) {
    if (hasCode(error, "edit_conflict")) return false;
    throw error;
  }
}

/** @param {Category} [before] */
function ruleFields(before) {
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
    ],
    /** @param {string} name @returns {Category} */
    read(name) {
      const most = limit.value.trim();
      if (!/^\d{0,3}$/.test(most)) throw new Problem("", { code: "invalid_cap", field: limit.name });
      return {
        name,
        cap: most ? { limit: Number(most), per: per.value.trim() } : null,
        quiet_hours: from.value || until.value ? { from: from.value, until: until.value } : null,
      };
    },
  };
}

export function makeCategory() {
  const nameInput = textInput("name");
  const rules = ruleFields();
  /** The names that a try without an answer may have made. @type {Set<string>} */
  const unanswered = new Set();

  async function act() {
    const name = nameInput.value.trim();
    if (!name) throw new Problem("Name the category.", { field: "name" });
    const category = rules.read(name);
    const isSaved = await saveOver(category, null).catch((error) => {
      if (mayHaveArrived(error)) unanswered.add(name);
      throw error;
    });
    if (isSaved) return;
    const stored = unanswered.has(name) && (await readVersion(name));
    if (stored && rulesText(stored.category) === rulesText(category)) return;
    throw new Problem("This name is taken. Edit that one.", { field: "name" });
  }

  const content = [field("Name", nameInput), ...rules.elements];
  return ask({ title: "New category", text: CONSEQUENCE, verb: "Save", content, act });
}

/** @param {Version | null} stored */
function conflict(stored) {
  const change = stored ? `changed this category meanwhile. It is now: ${rulesText(stored.category)}` : "deleted it.";
  return new Problem(`Nothing was saved, since somebody else has ${change} Save again to put yours in its place.`);
}

/**
 * Reads the category first, since the list's row may be out of date.
 * @param {string} name
 * @param {AbortSignal} signal
 */
export async function editCategory(name, signal) {
  let basis = await readVersion(name, signal);
  if (!basis) throw new Problem(`Somebody has deleted the category “${name}”.`);
  const rules = ruleFields(basis.category);
  const atFirst = rulesText(basis.category);
  let wasTried = false;

  async function act() {
    const category = rules.read(name);
    if (!wasTried && rulesText(category) === atFirst) return;
    wasTried = true;
    if (await saveOver(category, basis)) return;
    basis = await readVersion(name);
    // The other writer may have been an earlier try whose answer was lost.
    if (basis && rulesText(basis.category) === rulesText(category)) return;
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
    act: () => api("DELETE", pathIn("categories", name)).catch(nullIfMissing),
  });
}
