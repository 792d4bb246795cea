import { TYPES } from "../lib/values.js";

/** @import { Attribute } from "../lib/types.js" */

/** The subscription's own members, which a condition names like attributes. */
export const OWN_MEMBERS = [
  { name: "$topics", label: "Topics", declared: "text", types: ["text", "list"] },
  { name: "$locale", label: "Locale", declared: "text", types: ["text"] },
  { name: "$timezone", label: "Time zone", declared: "text", types: ["text"] },
  { name: "$registered_at", label: "Registered", declared: "time", types: ["time"] },
];

/** The attributes that the composer knows of, and the types that a condition on each may have. */
export class Catalogue {
  /** @type {Map<string, Attribute>} */
  #byName = new Map(OWN_MEMBERS.map((member) => [member.name, member]));

  /** @param {string} name */
  has(name) {
    return this.#byName.has(name);
  }

  /** @param {Attribute} attribute */
  add(attribute) {
    this.#byName.set(attribute.name, attribute);
  }

  /** The first is the likeliest. @param {string} name */
  typesOf(name) {
    const attribute = this.#byName.get(name);
    if (attribute?.declared) return [attribute.declared];
    const inUse = Object.keys(TYPES).filter((type) => attribute?.types.includes(type));
    if (inUse.length === 0) return Object.keys(TYPES);
    // Texts of digits and dots compare as versions, even without a declaration.
    return inUse.includes("text") && !inUse.includes("version") ? [...inUse, "version"] : inUse;
  }

  /** @param {string} name */
  mayBeList(name) {
    return this.#byName.get(name)?.types.includes("list") ?? true;
  }
}
