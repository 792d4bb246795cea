// The dialog that declares an attribute's type, or takes the declaration back.

import { api, nullIfMissing, pathIn } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { Problem } from "../lib/problem.js";
import { parseAttributeName } from "../lib/typed.js";
import { TYPES } from "../lib/values.js";
import { field, select, textInput } from "../lib/widgets.js";

const CONSEQUENCE = "From now on its values are read as this type, also those that are stored. "
  + "A stored value that does not fit counts as missing, and a new one is refused.";

/** @param {string} name @param {string} type */
export function declareType(name, type) {
  return api("PUT", pathIn("attributes", name), { body: { type } });
}

/** @param {import("../lib/types.js").Attribute} attribute */
export function editDeclaration({ name, declared }) {
  const type = select("type", { "": "Not declared", ...TYPES }, declared);
  return ask({
    title: `Type of ${name}`,
    text: CONSEQUENCE,
    verb: "Save",
    content: [field("Type", type)],
    async act() {
      if (type.value === (declared ?? "")) return;
      if (type.value) await declareType(name, type.value);
      else await api("DELETE", pathIn("attributes", name)).catch(nullIfMissing);
    },
  });
}

/** For a name that nobody has yet. */
export function declareAttribute() {
  const nameInput = textInput("name");
  const type = select("type", { "": "Choose one", ...TYPES });
  return ask({
    title: "Declare an attribute",
    text: CONSEQUENCE,
    verb: "Save",
    content: [field("Name", nameInput), field("Type", type)],
    async act() {
      const name = parseAttributeName(nameInput.value);
      if (!type.value) throw new Problem("Choose a type.", { field: "type" });
      await declareType(name, type.value);
    },
  });
}
