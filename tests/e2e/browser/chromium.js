// Debian's Chromium under Playwright, unable to reach anything but loopback.

import { chromium } from "playwright-core";

export function launchChromium(env = {}) {
  return chromium.launch({
    executablePath: process.env.FANFARE_TEST_CHROMIUM ?? "/usr/bin/chromium",
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
    env: { PATH: process.env.PATH, HOME: process.env.HOME, ...env },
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
  return { page, errors };
}
