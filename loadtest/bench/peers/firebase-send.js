// firebase-admin's send(), one token and a different text for each call, on kept-alive connections.

import { Agent } from "node:https";
import { connect, createSecureContext } from "node:tls";
import { message, sink, startMessaging } from "./firebase-app.js";
import { ca, concurrency, load, perform, sendAll } from "./protocol.js";

// It has no setting for its URL, so every connection that it asks for goes to the sink.
const agent = new Agent({ keepAlive: true, maxSockets: concurrency });
const secureContext = createSecureContext({ ca });
agent.createConnection = () => connect({ host: sink.hostname, port: Number(sink.port), secureContext }).setNoDelay();
const messaging = startMessaging(agent);

const tokens = await load(({ token }) => token);
let sent = 0;

await perform(() =>
  sendAll(tokens, async (token) => {
    const notification = { ...message.notification, body: `${message.notification.body} No. ${sent++}` };
    // It throws unless the answer is 2xx.
    await messaging.send({ ...message, notification, token });
    return 1;
  }),
);
