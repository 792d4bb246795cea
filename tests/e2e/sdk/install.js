// Packs sdk/, and installs it into an app outside the checkout, beside stand-ins for the phone's libraries.

import { execFile } from "node:child_process";
import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";

const SDK = resolve(import.meta.dirname, "../../../sdk");
const LIBRARIES = {
  "expo-application": "expo-application.js",
  "expo-crypto": "expo-crypto.js",
  "expo-notifications": "expo-notifications.js",
  "@react-native-firebase/messaging": "firebase-messaging.js",
};
const ENTRY = `
export * from "fanfare-react-native";
export * from "fanfare-react-native/expo";
export * from "fanfare-react-native/firebase";
`;

/** Returns all that the installed package exports. */
export async function installSdk(app) {
  const npm = (...args) => promisify(execFile)("npm", [...args, "--offline", "--cache", join(app, "cache")], { cwd: app });
  await writeFile(join(app, "package.json"), JSON.stringify({ private: true, type: "module" }));
  const packed = await npm("pack", SDK);
  await npm("install", "--no-audit", "--no-fund", `./${packed.stdout.trim()}`);
  for (const [name, file] of Object.entries(LIBRARIES)) {
    await addLibrary(app, name, file);
  }
  await writeFile(join(app, "entry.js"), ENTRY);
  return import(pathToFileURL(join(app, "entry.js")));
}

async function addLibrary(app, name, file) {
  const folder = join(app, "node_modules", name);
  const standIn = new URL(`libraries/${file}`, import.meta.url);
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, "package.json"), JSON.stringify({ name, type: "module", main: "index.js" }));
  await writeFile(join(folder, "index.js"), `export * from "${standIn}";`);
}
