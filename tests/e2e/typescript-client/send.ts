// A sender as a TypeScript user would write it. The test generates fanfare.d.ts from the running service.

import createClient from "openapi-fetch";
import type { paths } from "./fanfare.d.ts";

type Message = paths["/v1/broadcasts"]["post"]["requestBody"]["content"]["application/json"];

export async function send(baseUrl: string, key: string, body: Message) {
  const client = createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${key}` } });
  const { data: reply, error } = await client.POST("/v1/broadcasts", { params: { query: { wait: 20 } }, body });
  if (error) throw new Error(`${error.code}: ${error.detail}`);

  if (reply.dry_run) {
    // @ts-expect-error A dry run has no stats.
    void reply.stats;
    return { channels: Object.keys(reply.messages).sort() };
  }
  // @ts-expect-error A broadcast has no rendered messages.
  void reply.messages;
  return { id: reply.id, accepted: reply.stats.success, order: reply.data?.order };
}

export const shipped: Message = {
  audience: { topics: ["orders"] },
  notification: { title: "Shipped" },
  data: { order: 42, parcel: { items: ["hat", "scarf"] } },
  fcm: { android: { notification: { color: "#ff6600" } } },
  apns: { headers: { "apns-priority": "5" }, aps: { "interruption-level": "time-sensitive" } },
  webpush: { notification: { requireInteraction: true } },
};

// The members that are open to any content must not have become `any`.
export const mistakes: Message[] = [
  // @ts-expect-error `data` is an object.
  { ...shipped, data: "text" },
  // @ts-expect-error So is `fcm`.
  { ...shipped, fcm: 1 },
  // @ts-expect-error So is `apns`.
  { ...shipped, apns: true },
  // @ts-expect-error So is `webpush.notification`.
  { ...shipped, webpush: { notification: "text" } },
  // @ts-expect-error A title is text.
  { ...shipped, notification: { title: 1 } },
];
