import { operandOf, testLabel, testsFor } from "../lib/conditions.js";
import { h } from "../lib/dom.js";
import { TYPES } from "../lib/values.js";
import { field, options } from "../lib/widgets.js";

/** @import { Catalogue } from "./catalogue.js" */
/** @import { Controls } from "./controls.js" */

/** @type {Record<string, Record<string, string>>} */
const EXAMPLES = {
  value: { text: "pro", number: "30", version: "2.10", time: "2026-01-31" },
  list: { text: "DE, FR", number: "38, 40", version: "2.9, 2.10" },
};

const YES_OR_NO = { "": "Choose", yes: "Yes", no: "No" };

/** What each kind of input that is not free text can hold. @type {Record<string, RegExp>} */
const STRICT_INPUTS = { menu: /^(yes|no)?$/, date: /^(\d{4}-\d\d-\d\d)?$/, days: /^\d*$/ };

/** @param {string[]} offered @param {string} chosen */
const including = (offered, chosen) => (offered.includes(chosen) ? offered : [...offered, chosen]);

/**
 * The fields of one condition. They offer the tests and the input that suit the attribute's type.
 * What the draft holds is always among the choices, so that a copied filter is sent as it was.
 */
export class ConditionRow {
  element;
  #controls;
  #catalogue;
  #row;
  #name;
  #type;
  #test;
  #typeField;
  #valueField = h("div");
  /** Which kind of input the value has now. */
  #valueInput = "";

  /** @param {Controls} controls @param {Catalogue} catalogue @param {string} row */
  constructor(controls, catalogue, row) {
    this.#controls = controls;
    this.#catalogue = catalogue;
    this.#row = row;
    this.#name = controls.input(`${row}.name`, { list: "attribute-names", autocapitalize: "off" });
    this.#type = controls.select(`${row}.type`, {});
    this.#test = controls.select(`${row}.test`, {});
    this.#typeField = field("Type", this.#type);
    this.element = h("div", { class: "condition" },
      field("Attribute", this.#name), this.#typeField, field("Test", this.#test), this.#valueField);

    this.#name.addEventListener("input", () => this.#followName());
    this.#type.addEventListener("input", () => this.#followType());
    this.#test.addEventListener("input", () => this.#followTest());
    this.draw();
  }

  /** @param {string} part */
  #text(part) {
    return this.#controls.draft.text(`${this.#row}.${part}`);
  }

  /** @param {string} part @param {string} text */
  #edit(part, text) {
    this.#controls.draft.edit(`${this.#row}.${part}`, text);
  }

  get #attribute() {
    return this.#text("name").trim();
  }

  #suitableTests() {
    return testsFor(this.#text("type"), this.#catalogue.mayBeList(this.#attribute));
  }

  #followName() {
    const types = this.#catalogue.typesOf(this.#attribute);
    if (!types.includes(this.#text("type"))) this.#edit("type", types[0]);
    this.#followType();
  }

  #followType() {
    const tests = this.#suitableTests();
    if (!tests.includes(this.#text("test"))) this.#edit("test", tests[0]);
    this.#followTest();
  }

  /** A number of days makes no date, and a date no number of days, so such a value is dropped. */
  #followTest() {
    const kind = this.#suitableInput();
    if (kind !== this.#valueInput && !this.#fits(kind)) this.#edit("value", "");
    this.draw();
  }

  /** The kind of input that suits the test and the type. */
  #suitableInput() {
    const operand = operandOf(this.#text("test"));
    const type = this.#text("type");
    if (operand === "nothing" || operand === "days") return operand;
    if (operand === "value" && type === "boolean") return "menu";
    if (operand === "value" && type === "time") return "date";
    return `${operand} of ${type}`;
  }

  /** Whether this kind of input can show the value. @param {string} kind */
  #fits(kind) {
    return STRICT_INPUTS[kind]?.test(this.#text("value")) ?? true;
  }

  /** @param {string} kind */
  #newValueField(kind) {
    const name = `${this.#row}.value`;
    const type = this.#text("type");
    const operand = operandOf(this.#text("test"));
    if (operand === "nothing") return h("div", { hidden: true });
    if (operand === "days") {
      return field("Days", this.#controls.input(name, { inputmode: "numeric", placeholder: "30" }));
    }
    if (kind === "menu") return field("Value", this.#controls.select(name, YES_OR_NO));
    if (kind === "date") return field("Value", this.#controls.input(name, { type: "date", max: "9999-12-28" }));
    // A number keeps the whole keyboard, since a phone's keypad has no minus sign.
    const placeholder = EXAMPLES[operand][type];
    return field("Value", this.#controls.input(name, { placeholder, autocapitalize: "off" }));
  }

  draw() {
    const type = this.#text("type");
    const test = this.#text("test");
    const types = including(this.#catalogue.typesOf(this.#attribute), type);
    const tests = including(this.#suitableTests(), test);
    this.#type.replaceChildren(...options(Object.fromEntries(types.map((one) => [one, TYPES[one]])), type));
    this.#test.replaceChildren(...options(Object.fromEntries(tests.map((one) => [one, testLabel(one, type)])), test));
    this.#typeField.hidden = types.length === 1;

    const suitable = this.#suitableInput();
    // A copied value, such as a time of day, must stay as it is.
    const wanted = this.#fits(suitable) ? suitable : "plain";
    if (wanted === this.#valueInput) return;
    const valueField = this.#newValueField(wanted);
    this.#valueField.replaceWith(valueField);
    this.#valueField = valueField;
    this.#valueInput = wanted;
  }
}
