// Debian's Chromium under Playwright, unable to reach anything but loopback.

import { setTimeout } from "node:timers/promises";
import { chromium } from "playwright-core";

// These imitate a busy machine, so that a test which depends on quick answers or quick steps fails every time.
const CALL_DELAY_MS = Number(process.env.FANFARE_TEST_CALL_DELAY_MS ?? 0);
const STEP_DELAY_MS = Number(process.env.FANFARE_TEST_STEP_DELAY_MS ?? 0);

export function launchChromium(env = {}) {
  return chromium.launch({
    executablePath: process.env.FANFARE_TEST_CHROMIUM ?? "/usr/bin/chromium",
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
    slowMo: STEP_DELAY_MS,
    env: { PATH: process.env.PATH, HOME: process.env.HOME, ...env },
  });
}

function delayCalls(page) {
  return page.context().route("**/v1/**", async (route) => {
    await setTimeout(CALL_DELAY_MS);
    await route.fallback();
  });
}

/** A page in a new profile, and a list that gathers its errors and policy violations. */
export async function watchedPage(browser, options) {
  const page = await browser.newPage({ locale: "en-US", timezoneId: "Asia/Seoul", ...options });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) => console.error(`CSP: ${event.violatedDirective}`));
  });
  if (CALL_DELAY_MS > 0) await delayCalls(page);
  return { page, errors };
}
