import { Phone } from "../phone.js";

export async function getIosPushNotificationServiceEnvironmentAsync() {
  return Phone.current.apsEnvironment;
}
