// A pretend phone: its token, its storage, its network, and the app's process, which a test can kill at any point.

import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";

export class Phone {
  /** @type {Phone} The phone that the stand-in libraries act for. */
  static current;

  /** The system's events, for the libraries: `token`, `push` and `tap`. */
  events = new EventEmitter();
  /** What the app hears: `message`, `click` and `problem`. It also announces each `answer` of the service. */
  app = new EventEmitter();
  storage = new Map();
  isOnline = true;
  hasTokenService = true;
  /** The requests that have left the phone. */
  requests = [];
  /** The code of each error that the app has been told of. */
  problems = [];
  clicks = [];
  /** A test replaces this to lose, hold or answer a request. `send` passes it on to the service. */
  network = (request, send) => send();
  #process;

  constructor(sdk, url, { library = "expo", os = "android", usesInstallationIds = false, apsEnvironment = null } = {}) {
    Object.assign(this, { sdk, url, library, os, usesInstallationIds, apsEnvironment });
    this.name = `good-${randomUUID()}`;
  }

  /** The sandbox knows a recipient by `name`, and APNs spells that in hexadecimal. */
  get token() {
    const usesApns = this.library === "expo" && this.os === "ios";
    return usesApns ? Buffer.from(this.name).toString("hex") : this.name;
  }

  fetchToken() {
    if (!this.hasTokenService) throw new Error("SERVICE_NOT_AVAILABLE");
    return this.token;
  }

  refreshToken() {
    this.name = `good-${randomUUID()}`;
    this.events.emit("token", this.token);
  }

  listen(event, listener) {
    this.events.on(event, listener);
    return () => this.events.off(event, listener);
  }

  /** Starts the app in a new process, and returns its client. */
  launch() {
    const client = this.launchInBackground();
    client.start({
      onMessage: (message) => this.app.emit("message", message),
      onClick: (click) => {
        this.clicks.push(click);
        this.app.emit("click", click);
      },
    });
    return client;
  }

  /** Returns a client that has not been started, as a background handler has. */
  launchInBackground() {
    this.kill();
    Phone.current = this;
    const process = { isAlive: true };
    const { Fanfare, expoAdapter, firebaseAdapter } = this.sdk;
    process.client = new Fanfare({
      url: this.url,
      adapter: this.library === "expo" ? expoAdapter() : firebaseAdapter({ installationIds: this.usesInstallationIds }),
      storage: {
        getItem: async (key) => this.storage.get(key) ?? null,
        setItem: async (key, value) => process.isAlive && this.storage.set(key, value),
      },
      fetch: (url, init) => this.#fetch(process, url, init),
      onError: (error) => {
        if (!process.isAlive) return;
        this.problems.push(error.code);
        this.app.emit("problem", error);
      },
    });
    this.#process = process;
    return process.client;
  }

  /** From here on, nothing that the process does reaches the storage or the network. */
  kill() {
    if (!this.#process) return;
    this.#process.isAlive = false;
    this.#process.client.stop();
    this.#process = undefined;
  }

  uninstall() {
    this.kill();
    this.storage.clear();
  }

  /** Takes a message from the sandbox's list, and returns the notification that the phone now shows. */
  receive({ service, payload, at }, { inForeground }) {
    const push = { service, payload, at, inForeground, id: randomUUID() };
    if (inForeground) this.events.emit("push", push);
    return push;
  }

  tap(push, action) {
    this.lastTap = { push, action };
    this.events.emit("tap", this.lastTap);
  }

  async #fetch(process, url, init) {
    if (!process.isAlive || !this.isOnline) throw new TypeError("Network request failed");
    const request = { method: init.method, body: JSON.parse(init.body ?? "{}"), headers: init.headers };
    this.requests.push(request);
    const response = await this.network(request, () => fetch(url, init));
    this.app.emit("answer", request, response.status);
    return response;
  }
}
