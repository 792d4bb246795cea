import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "no-var": "error" } },
  { files: ["web/**"], languageOptions: { globals: { ...globals.browser, ...globals.serviceworker } } },
  // React Native has the globals that browsers and Node share.
  { files: ["sdk/**"], languageOptions: { globals: globals["shared-node-browser"] } },
  { files: ["loadtest/**", "tests/**", "docs/**"], languageOptions: { globals: globals.node } },
  { files: ["loadtest/k6/**"], languageOptions: { globals: { __ENV: "readonly", __VU: "readonly", __ITER: "readonly" } } },
  // Their callbacks run in the page.
  { files: ["tests/e2e/**"], languageOptions: { globals: globals.browser } },
];
