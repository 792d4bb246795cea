// One whole job in Firefox: import users, send to a segment of them, find one, and erase them.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { API_KEY, Stack } from "../../loadtest/lib/stack.js";
import { launchFirefox } from "./browser/firefox.js";
import { PushService } from "./browser/push-service.js";
import { until } from "./browser/until.js";

const stack = new Stack();
let sandbox, service, pushService, firefox;

before(async () => {
  sandbox = await stack.sandbox();
  service = await stack.service(sandbox.settings);
  pushService = await PushService.start(sandbox.settings.FANFARE_CA_FILE);
  firefox = await launchFirefox(stack, pushService);
}, { timeout: 120_000 });

after(async () => {
  await firefox?.close();
  await stack.close();
  pushService?.close();
});

/** Runs in the page. It finds the control with this text or label, in the open dialog if there is one, and uses it. */
function useControl(name, value) {
  const part = document.querySelector("dialog[open]") ?? document;
  const nameOf = (control) => (control.ariaLabel ?? control.labels?.[0]?.textContent ?? control.textContent).trim();
  const controls = [...part.querySelectorAll("a, button, input, select")];
  const control = controls.find((one) => one.checkVisibility() && nameOf(one) === name);
  if (!control) return false;
  control.focus();
  if (value === null) {
    control.click();
    return true;
  }
  if (control.type === "file") {
    const chosen = new DataTransfer();
    chosen.items.add(new File([value], "people.csv"));
    control.files = chosen.files;
  } else {
    control.value = value;
  }
  for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
  return true;
}

const click = (name) => until(() => firefox.run(useControl, name, null));
const enter = (label, value) => until(() => firefox.run(useControl, label, value));
const see = (text) => until(() => firefox.run((wanted) => document.body.innerText.includes(wanted), text));

test("in Firefox, users are imported, sent to as a segment, found and erased", { timeout: 120_000 }, async () => {
  for (const user of ["ana", "ben"]) {
    await service.call("POST", "/v1/subscriptions", { channel: "fcm", token: `good-${user}`, user });
  }
  await firefox.open(`${service.url}/console/`);
  await enter("API key", API_KEY);
  await click("Sign in");

  await click("Import");
  await enter("File", "user,first_name,age\nana,Ana,30\nben,Ben,17\n");
  await click("Import 2 rows");
  await click("Import");
  await see("Imported people.csv: 2 new");

  await click("Compose");
  await click("Segment");
  await click("age");
  await enter("Test", "$gte");
  await enter("Value", "18");
  await click("Personalise the texts");
  await enter("Title", "Hi {{ first_name }}");
  await see("Hi Ana");
  await click("Send broadcast");
  await see("Finished");
  const messages = await sandbox.call("GET", "/messages");
  assert.deepEqual(messages.flatMap(({ payload }) => payload?.notification?.title ?? []), ["Hi Ana"]);

  await enter("Search", "ana");
  await firefox.run(() => document.querySelector("[role=search] button").click());
  await see("has 1 device and 2 attributes");
  await click("ana");
  await see("The provider accepted it");
  await click("Erase");
  await click("Erase");
  await see("Erased 1 subscription");
  await firefox.run(() => history.back());
  await see("No user has this id");
});
