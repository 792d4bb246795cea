// A push service for Firefox, on loopback: HTTPS for senders, and Mozilla's WebSocket protocol for the browser.

import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:https";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { WebSocketServer } from "ws";

/** Emits each of Firefox's frames under its `messageType`. */
export class PushService extends EventEmitter {
  /** The VAPID key of each live channel. */
  channels = new Map();
  #browserId = randomUUID();
  #socket;
  #senders;
  #browsers;

  /** @param {string} caFile The sandbox's certificate, which has its key beside it. */
  static async start(caFile) {
    const service = new PushService();
    const tls = { cert: await readFile(caFile), key: await readFile(join(dirname(caFile), "tls.key")) };
    service.#senders = createServer(tls, (request, response) => service.#push(request, response));
    service.#browsers = new WebSocketServer({ host: "127.0.0.1", port: 0 });
    service.#browsers.on("connection", (socket) => {
      service.#socket = socket.on("message", (frame) => service.#answer(JSON.parse(frame))).on("error", () => {});
    });
    await once(service.#browsers, "listening");
    await once(service.#senders.listen(0, "127.0.0.1"), "listening");
    return service;
  }

  get host() {
    return `127.0.0.1:${this.#senders.address().port}`;
  }

  get socketUrl() {
    return `ws://127.0.0.1:${this.#browsers.address().port}/`;
  }

  /** Firefox reconnects, is given a new id, drops its subscriptions and fires `pushsubscriptionchange`. */
  forgetBrowser() {
    this.#browserId = randomUUID();
    this.channels.clear();
    this.#socket.terminate();
  }

  close() {
    this.#socket?.terminate();
    this.#browsers.close();
    this.#senders.close().closeAllConnections();
  }

  #send(frame) {
    this.#socket.send(JSON.stringify(frame));
  }

  #answer(frame) {
    const { messageType, channelID } = frame;
    const reply = (more) => this.#send({ messageType, status: 200, channelID, ...more });
    if (messageType === undefined) return this.#send({});
    if (messageType === "hello") reply({ uaid: this.#browserId, use_webpush: true });
    if (messageType === "register") {
      this.channels.set(channelID, frame.key.replaceAll("=", ""));
      reply({ pushEndpoint: `https://${this.host}/${channelID}` });
    }
    if (messageType === "unregister") {
      this.channels.delete(channelID);
      reply();
    }
    this.emit(messageType, frame);
  }

  async #push(request, response) {
    const channelID = request.url.slice(1);
    const data = (await buffer(request)).toString("base64url");
    if (!this.channels.has(channelID)) return response.writeHead(410).end();
    if (!request.headers.authorization.includes(`k=${this.channels.get(channelID)}`)) {
      return response.writeHead(401).end("VAPID public key mismatch");
    }
    const headers = { encoding: request.headers["content-encoding"] };
    this.#send({ messageType: "notification", channelID, version: randomUUID(), data, headers });
    response.writeHead(201).end();
  }
}
