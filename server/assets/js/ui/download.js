// Saves a string as a file.

import { h } from "./dom.js";

const OBJECT_URL_LIFETIME_MS = 60000;

export function downloadText(fileName, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  h("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
}
