// Attributes and their types in the console, and what the composer notices about names.

import assert from "node:assert/strict";
import { before, describe, test } from "node:test";
import {
  MARKUP, allowFailed, button, compose, condition, confirm, dialog, field, gone, link, mistakeAt, open, openUser, page,
  person, region, row, see, service, shownBroadcast, signInWith, state, titled, useConsole,
} from "./browser/console.js";

useConsole();

/** An attribute's name cannot have a dot. */
const MARKUP_NAME = MARKUP.replaceAll(".", "");

const inDays = (days) => new Date(Date.now() + days * 86_400_000).toISOString();
const declaredType = async (name) => (await service.call("GET", `/v1/attributes/${name}`)).declared;
const testsOffered = (index) => field("Test", condition(index)).locator("option").allTextContents();

describe("with a few users", () => {
  before(async () => {
    const device = { topics: ["members"], attributes: { app: "2.10" } };
    const ana = { first_name: "Ana", age: 30, vip: true, renews: inDays(2), score: "7", [MARKUP_NAME]: 1 };
    await person("ana", ana, device);
    await person("ben", { first_name: "Ben", age: 40, vip: false, renews: inDays(20), score: 9 });
  });

  test("the page lists each name with its type and its holders, and a type is declared and taken back", async () => {
    await link("Attributes").click();
    await row(/^age Number Not declared 2 0/).waitFor();
    await row(/^app Text Not declared 0 1/).waitFor();
    await see(MARKUP_NAME, page.getByRole("table"));
    await see(/Text, Number|Number, Text/, row(/^score/));

    await button("Declare type: score").click();
    await field("Type").selectOption("Number");
    await confirm("Save");
    await row(/^score Number Declared/).waitFor();
    assert.equal(await declaredType("score"), "number");

    await openUser("ana");
    await button("Edit: score").click();
    await field("Type").selectOption("text");
    await field("Value").fill("many");
    allowFailed("422");
    await button("Save").click();
    await see(/number/i, mistakeAt("Value"));
    assert.doesNotMatch(await mistakeAt("Value").textContent(), /attributes\.|\/v1\//);

    await open("attributes");
    await button("Change type: score").click();
    await field("Type").selectOption("Not declared");
    await confirm("Save");
    await button("Declare type: score").waitFor();
    assert.equal(await declaredType("score"), null);

    await button("Declare an attribute").click();
    await field("Name").fill("born");
    await button("Save").click();
    await see("Choose a type", mistakeAt("Type"));
    await field("Type").selectOption("Date");
    await confirm("Save");
    await row(/^born Date Declared 0 0/).waitFor();
  });

  test("a condition offers the tests and the input that suit its attribute's type", async () => {
    await service.call("PUT", "/v1/attributes/app", { type: "version" });
    await open("compose");
    await field("Segment").check();
    await field("Title").fill("Renew");

    await button("vip").click();
    assert.deepEqual(await testsOffered(0), ["is", "is not", "is set", "is not set"]);
    await field("Value", condition(0)).selectOption("Yes");
    await see("1 recipient", region("Reach"));
    await field("Attribute", condition(0)).fill("first_name");
    assert.ok(!(await testsOffered(0)).includes("is below"));
    await field("Attribute", condition(0)).fill("app");
    await field("Test", condition(0)).selectOption("is above");
    await field("Value", condition(0)).fill("2.11");
    await see("0 recipients", region("Reach"));
    await field("Value", condition(0)).fill("2.9");
    await see("1 recipient", region("Reach"));
    assert.equal(await field("Type", condition(0)).isVisible(), false);
    await button("Remove this condition").click();

    await button("renews").click();
    await field("Test", condition(0)).selectOption("is before");
    assert.equal(await field("Value", condition(0)).getAttribute("type"), "date");
    await field("Value", condition(0)).fill(inDays(30).slice(0, 10));
    await see("2 recipients", region("Reach"));
    await field("Test", condition(0)).selectOption("is under … days ahead");
    await field("Days", condition(0)).fill("3");
    await see("1 recipient", region("Reach"));
    await button("Send broadcast").click();
    await state("finished");
    await see("Where renews is under 3 days ahead");
    assert.deepEqual((await shownBroadcast()).audience.where, { renews: { $lt: { $ahead: "3d" } } });
    await link("Send a correction").click();
    assert.equal(await field("Days", condition(0)).inputValue(), "3");
  });

  test("a negative condition on a name that nobody has is refused at its row", async () => {
    allowFailed("422");
    await compose("members", "Too wide");
    await button("Add a condition").click();
    await field("Attribute").fill("agee");
    await field("Test").selectOption("is not");
    await field("Value").fill("pro");
    await see("“agee is not pro”: Nobody has this attribute", region("Reach"));
    await button("Send broadcast").click();
    await see(/would match everyone.*Did you mean “age”/, mistakeAt("Attribute"));
  });

  test("the composer names unknown topics, users and templates' attributes before the send", async () => {
    async function assertNamed(name) {
      await see(name, region("Reach").getByRole("list", { name: "Warnings" }));
      await button("Send broadcast").click();
      await see(name, dialog());
      assert.doesNotMatch(await dialog().textContent(), /audience\.|\w_topics/);
      await button("Back").click();
    }
    await compose("members, memebrs", "Noticed");
    await assertNamed("memebrs");
    await field("Topic names").fill("members");
    // This topic is named like one of the form's members, and must not be taken for it.
    await field("Except topics").fill("rate");
    await assertNamed(/the topic rate/);
    await field("Except topics").fill("");
    await field("Users").check();
    await field("User ids").fill("ana, bne");
    await assertNamed("bne");
    await field("User ids").fill("ana");
    await field("Personalise the texts").check();
    await field("Body").fill("Hi {{ frist_name | default('there') }}");
    await assertNamed("frist_name");
    assert.deepEqual(await titled("Noticed"), []);
  });

  test("the composer says when the previewed user is outside the audience", async () => {
    const outside = () => region("Personal previews").getByText("is not in the audience");
    await compose("members", "Hi {{ first_name }}");
    await field("Personalise the texts").check();
    await field("Preview for user").fill("ben");
    await see("Hi Ben", region("Personal previews"));
    await outside().waitFor();
    await field("Everyone").check();
    await gone(outside());
    await field("Users").check();
    await field("User ids").fill("ana");
    await outside().waitFor();
    await field("Preview for user").fill("ana");
    await see("Hi Ana", region("Personal previews"));
    assert.equal(await outside().count(), 0);
  });

  // This also fails if a page makes a call that is refused.
  test("the scope `attributes` can be given to a key, and only then are segments and templates offered", async () => {
    await open("keys");
    await button("New key").click();
    await field("Name").fill("marketing");
    for (const scope of [/^send/, /^attributes/]) await dialog().getByLabel(scope).check();
    await confirm("Make key");
    const secret = await region("The key “marketing”").locator("code").textContent();
    await page.goto(`${service.url}/console/#key=${secret}`);
    await see("Key: marketing");
    await link("Attributes").click();
    await row(/^age Number Not declared 2 0/).waitFor();
    assert.equal(await page.locator("main").getByRole("button").count(), 0);
    await open("compose");
    await button("age").waitFor();

    await signInWith(["send"]);
    assert.equal(await link("Attributes").count(), 0);
    await compose("members", "Plain");
    await see("To choose by attributes, use a key with the scope “attributes”");
    assert.equal(await field("Segment").filter({ visible: true }).count(), 0);
    await button("Send broadcast").click();
    await state("finished");
  });
});
