/** Keeps this installation registered with Fanfare. Make one for the whole app. */
export class Fanfare {
  constructor(options: Options);

  /**
   * Registers the phone, and follows its token and its notifications. Call it at every start of the app.
   * It does not ask for permission to show notifications.
   */
  start(handlers?: Handlers): void;
  /** Stops listening and sending until the next `start`. Unsent changes stay in the storage. */
  stop(): void;
  /** Sends what is waiting, and returns what Fanfare then knows. It rejects if Fanfare cannot be asked now. */
  sync(): Promise<Installation>;

  // Each change below resolves once it is in the storage, and is sent as soon as possible.

  /** Links the phone to the user whom your backend has signed this token for. */
  signIn(userToken: string): Promise<void>;
  /** Unlinks the user. The phone stays registered, and loses its topics and attributes. */
  signOut(): Promise<void>;
  /** Replaces the phone's choice among `public.topics`. */
  setTopics(topics: string[]): Promise<void>;
  addTopics(...topics: string[]): Promise<void>;
  removeTopics(...topics: string[]): Promise<void>;
  /** Merges these into the phone's attributes. A null removes one. */
  setAttributes(attributes: Attributes): Promise<void>;
  mute(...categories: string[]): Promise<void>;
  unmute(...categories: string[]): Promise<void>;
  /** Replaces the whole list of the phone's Live Activity tokens. */
  setLiveActivities(tokens: LiveActivityToken[]): Promise<void>;

  /** Reports a message that your own background handler has received, given its data. It never rejects. */
  reportReceived(payload: Payload | undefined): Promise<void>;
}

export class FanfareError extends Error {
  constructor(code: string, message: string, details?: { status?: number; retryAfterMs?: number; cause?: unknown });
  /** An error code of Fanfare's API, or `unreachable`, `no_token`, `no_random_source`, `storage_failed` or `stopped`. */
  code: string;
  /** The HTTP status, if there was an answer. */
  status: number | undefined;
  /** How long the answer's `Retry-After` asks the client to wait. */
  retryAfterMs: number | undefined;
}

export interface Options {
  /** Fanfare's address, such as `https://push.example`. */
  url: string;
  /** The app's name in Fanfare. The default is `default`. */
  app?: string;
  adapter: Adapter;
  /** Where the installation's secret and its unsent changes are kept. */
  storage: Storage;
  /** The default is the phone's language. */
  locale?: string;
  /** The default is the phone's time zone. */
  timezone?: string;
  /** Hears of every refused change and every failed attempt. The default logs all but `unreachable` as a warning. */
  onError?: (error: FanfareError) => void;
  /** The default is the global `fetch`. */
  fetch?: typeof fetch;
}

/** AsyncStorage has this shape. */
export interface Storage {
  getItem(key: string): Promise<string | null> | string | null;
  setItem(key: string, value: string): Promise<void> | void;
}

export interface Handlers {
  /** A message has arrived while the app is in the foreground. */
  onMessage?: (message: Message) => void;
  /** The user has tapped a notification. This includes the tap that started the app. */
  onClick?: (click: Click) => void;
}

export interface Message {
  /** The broadcast's id. */
  broadcast: string;
  /** The notification's `url`. */
  url: string | undefined;
  /** The broadcast's `data`. FCM carries only text, so on every platform any other value is given as its JSON. */
  data: Record<string, string>;
  /** Everything that the phone's library handed over. It differs between platforms. */
  payload: Payload;
}

export interface Click extends Message {
  /** The id of the button that was tapped, if it was a button. */
  action: string | undefined;
}

export interface Installation {
  /** The id of the phone's subscription. */
  id: string;
  user: string | null;
  topics: string[];
  muted: string[];
  /** The categories to offer on a preferences screen. */
  categories: { name: string; title: string; description?: string | null }[];
}

export type Attributes = Record<string, string | number | boolean | (string | number | boolean)[] | null>;

export type ApnsEnvironment = "production" | "sandbox";

/** A token with a `type` starts activities of that type. A token with an `id` updates that one activity. */
export type LiveActivityToken = { token: string; environment?: ApnsEnvironment } & ({ type: string } | { id: string });

export type Address =
  | { channel: "fcm"; token: string }
  | { fid: string }
  | { channel: "apns"; token: string; environment: ApnsEnvironment; bundle_id?: string };

export type Payload = Record<string, unknown>;

/** Connects the client to a phone's notification library. */
export interface Adapter {
  /** Fills the array from a cryptographic source. */
  fillRandom(bytes: Uint8Array<ArrayBuffer>): void;
  getAddress(): Promise<Address>;
  /** Returns the tap that started the app, if there was one. */
  getInitialTap(): Promise<Tap | undefined>;
  /** Returns a function that ends the listening. */
  listen(listeners: AdapterListeners): () => void;
}

export interface AdapterListeners {
  onAddress(address: Address): void;
  onPayload(payload: Payload): void;
  onTap(tap: Tap): void;
}

export interface Tap {
  /** Tells this notification from others, so that a tap that is announced twice is handled once. */
  notificationId: string;
  payload: Payload;
  action?: string;
}
