// An app's use of the package, which sdk.test.js checks against the installed declarations.

import { type Click, Fanfare, FanfareError, type Storage } from "fanfare-react-native";
import { expoAdapter } from "fanfare-react-native/expo";
import { firebaseAdapter } from "fanfare-react-native/firebase";

declare const storage: Storage;
declare function show(text: string | null | undefined): void;

const url = "https://push.example";
const push = new Fanfare({ url, storage, adapter: expoAdapter({ environment: "sandbox" }) });
new Fanfare({ url, storage, adapter: firebaseAdapter({ installationIds: true }) });

push.start({ onClick: (click: Click) => show(click.url ?? click.data.order) });
await push.setAttributes({ theme: "dark", beta: null });
await push.setLiveActivities([{ token: "ab", type: "DeliveryAttributes" }]);
try {
  const { user } = await push.sync();
  show(user);
} catch (error) {
  if (error instanceof FanfareError) show(error.code);
}

// @ts-expect-error A client needs a storage.
new Fanfare({ url, adapter: expoAdapter() });
// @ts-expect-error A Live Activity token needs a type or an id.
await push.setLiveActivities([{ token: "ab" }]);
// @ts-expect-error Every value of `data` is text.
push.start({ onMessage: ({ data }) => data.order.toFixed() });
