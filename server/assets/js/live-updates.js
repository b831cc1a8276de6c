// Long-polls the log, so that pages refresh when an entry is appended.

import { getJson, sleep } from "./api.js";

/** Minimum delay between polls, which limits re-rendering in a busy workspace. */
const THROTTLE_MS = 400;
const RETRY_DELAY_MS = 2000;

export function watchLog({ onChange, onConnectionChange }) {
  let abortController;
  async function pollChanges(signal) {
    let after;
    while (!signal.aborted) {
      try {
        after = (await getJson("api/changes", { after }, signal)).length;
        await onChange();
        onConnectionChange(true);
        await sleep(THROTTLE_MS);
      } catch {
        if (signal.aborted) return;
        after = undefined;
        onConnectionChange(false);
        await sleep(RETRY_DELAY_MS);
      }
    }
  }
  // Browsers limit connections per origin, so a hidden tab releases its connection.
  function restartPolling() {
    abortController?.abort();
    abortController = new AbortController();
    if (!document.hidden) pollChanges(abortController.signal);
  }
  document.addEventListener("visibilitychange", restartPolling);
  restartPolling();
}
