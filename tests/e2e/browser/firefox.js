// A stock headless Firefox, driven over WebDriver BiDi. Playwright's Firefox is a patched build of its own.

import { EventEmitter, once } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { WebSocket } from "ws";

function preferences(pushUrl) {
  return {
    "dom.push.serverURL": pushUrl,
    "dom.push.enabled": true,
    "dom.push.connection.enabled": true,
    "dom.push.alwaysConnect": true,
    "dom.push.retryBaseInterval": 100,
    "dom.push.testing.allowInsecureServerURL": true,
    "dom.push.testing.ignorePermission": true,
    "dom.serviceWorkers.testing.enabled": true,
    "permissions.default.desktop-notification": 1,
    "alerts.useSystemBackend": false,
    "network.manage-offline-status": false,
    // One content process that stays, since starting another for each page and worker is most of a test's time.
    "fission.autostart": false,
    "dom.ipc.processCount": 1,
    "dom.ipc.keepProcessesAlive.web": 1,
    "dom.ipc.processPrelaunch.enabled": false,
    "browser.newtab.preload": false,
    // No name resolves, and no proxy or DNS over HTTPS offers a way round that.
    "network.dns.disabled": true,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.connectivity-service.enabled": false,
    "network.captive-portal-service.enabled": false,
  };
}

/** Returns once Firefox has greeted the push service, since a `subscribe()` made earlier may never return. */
export async function launchFirefox(stack, pushService) {
  const profile = await stack.directory();
  const lines = Object.entries(preferences(pushService.socketUrl)).map(
    ([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`,
  );
  await writeFile(join(profile, "user.js"), lines.join(""));
  const greeted = once(pushService, "hello");
  const args = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"];
  const command = process.env.FANFARE_TEST_FIREFOX ?? "firefox-esr";
  const program = await stack.start(command, args, /BiDi listening on (\S+)/, { HOME: profile, TZ: "Asia/Seoul" });

  const socket = new WebSocket(`${program.match[1]}/session`);
  const replies = new EventEmitter();
  socket.on("message", (frame) => replies.emit(`${JSON.parse(frame).id}`, JSON.parse(frame)));
  await once(socket, "open");
  let lastId = 0;
  async function send(method, params) {
    socket.send(JSON.stringify({ id: ++lastId, method, params }));
    const [reply] = await once(replies, `${lastId}`);
    if (reply.type === "error") throw new Error(`${method}: ${reply.message}`);
    return reply.result;
  }

  await send("session.new", { capabilities: {} });
  const [{ context }] = (await send("browsingContext.getTree", {})).contexts;
  await greeted;
  return {
    open: (url) => send("browsingContext.navigate", { context, url, wait: "complete" }),

    /** Runs a function in the page, as if from a click. Arguments and the result travel as JSON. */
    async run(action, ...values) {
      const expression = `(async () => JSON.stringify(await (${action})(...${JSON.stringify(values)}) ?? null))()`;
      const call = { expression, target: { context }, awaitPromise: true, userActivation: true };
      const { result, exceptionDetails } = await send("script.evaluate", call);
      if (exceptionDetails) throw new Error(exceptionDetails.text);
      return JSON.parse(result.value);
    },

    async close() {
      socket.terminate();
      await program.stop();
    },
  };
}
