import type { Adapter, ApnsEnvironment } from "./index.js";

export interface ExpoOptions {
  /** Which of Apple's environments the token is for. The default is read from the build's provisioning profile. */
  environment?: ApnsEnvironment;
  /** The iOS app's bundle id, if it is one of `apns.extra_topics`. */
  bundleId?: string;
}

/** The adapter for `expo-notifications`. It registers an APNs token on iOS, and an FCM token on Android. */
export function expoAdapter(options?: ExpoOptions): Adapter;
