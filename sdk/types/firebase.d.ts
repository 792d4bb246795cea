import type { Adapter } from "./index.js";

export interface FirebaseOptions {
  /** Set this if the app has opted in to Firebase's installation ids, which replace its tokens. */
  installationIds?: boolean;
  /** A cryptographic source. The default is the global `crypto.getRandomValues`, which React Native itself lacks. */
  getRandomValues?: (bytes: Uint8Array<ArrayBuffer>) => unknown;
}

/** The adapter for React Native Firebase. It registers with FCM on both platforms. */
export function firebaseAdapter(options?: FirebaseOptions): Adapter;
