// A webhook's state in the console, and its test.

import { test } from "node:test";
import {
  PHONE, assertFitsPhone, button, focused, gone, hurryUntil, open, page, row, sandbox, see, sendAndWait, service,
  useConsole,
} from "./browser/console.js";
import { until } from "./browser/until.js";

useConsole(({ webhook }) => ({ ...webhook, FANFARE_RETRY__INITIAL: "1h" }));

const setFaults = (faults) => sandbox.call("PUT", "/webhook/faults", faults);
const backend = () => row(/^backend/);
const startTest = () => button("Send a test: backend").click();

async function openWorking() {
  await setFaults({});
  await open("webhooks");
  await startTest();
  await see("took the test");
  await see("Working", backend());
}

test("a test whose receiver fails or hangs turns the webhook red, with its cause", async () => {
  await sendAndWait({ topics: ["few"] }, "Ended");
  await until(async () => (await sandbox.call("GET", "/webhook")).length > 0);
  await openWorking();
  await setFaults({ status: 500 });
  await startTest();
  await see(/The test of “backend” failed.*500/);
  await see("Failing", backend());
  await page.reload();
  await see("It answered 500", backend());

  await openWorking();
  await setFaults({ hang: true });
  await startTest();
  await see("Testing…", backend());
  await see(/Failing.*no answer within/i, backend());
  await focused(button("Send a test: backend"));

  // The error goes once the receiver works, whoever has found that out.
  await setFaults({});
  await service.call("POST", "/v1/webhooks/backend/test");
  await hurryUntil("Working");
  await gone(page.getByRole("alert"));
});

test("a webhook shows its backlog's error, and a test that passes sends the backlog", async () => {
  await page.setViewportSize(PHONE);
  await setFaults({ status: 503 });
  await sendAndWait({ topics: ["few"] }, "Ended");
  await open("webhooks");
  await hurryUntil("It answered 503");
  await assertFitsPhone();
  await openWorking();
});

test("a webhook whose receiver is gone is switched off until a test succeeds", async () => {
  await setFaults({ status: 410 });
  await sendAndWait({ topics: ["few"] }, "Ended");
  await open("webhooks");
  await hurryUntil("Switched off");
  await openWorking();
});
