// What the pages of stored templates and of saved segments have to know about each.

/** @import { Controls } from "../compose/controls.js" */
/** @import { Draft } from "../compose/draft.js" */
/** @import { Pointer } from "../compose/pointer.js" */
/** @import { Reading } from "../compose/reading.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { Visit } from "../lib/types.js" */

/**
 * @typedef {object} EditorParts
 * @property {Child[]} fields
 * @property {Child[]} outlook What stands above the button that saves.
 * @property {Child} warnings
 * @property {(reading: Reading) => void} redraw Is called at each edit.
 * @property {(reading: Reading) => void} askService Is called when the typing pauses.
 *
 * @typedef {{ visit: Visit, form: HTMLFormElement, controls: Controls, pointer: Pointer }} EditorTools
 *
 * @typedef {object} SavedKind
 * @property {"templates" | "segments"} list
 * @property {"template" | "segment"} noun
 * @property {string} consequence What a change means for broadcasts.
 * @property {(stored: any) => boolean} mayUse
 * @property {(draft: Draft, stored: any) => void} copy `stored` is null for a new one.
 * @property {(field: string) => boolean} hasField Whether a mistake in this field is one of its own.
 * @property {(reading: Reading) => object} body
 * @property {(stored: any) => Child[]} details
 * @property {(tools: EditorTools) => EditorParts} parts
 */

export {};
