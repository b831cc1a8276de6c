// Signs in, then starts the shell, the router and live updates.

import { currentUser, getJson, isUnauthenticated, sendRequest } from "./api.js";
import { watchLog } from "./live-updates.js";
import { loadProvider, restoreRoute } from "./oidc.js";
import { createSignInPage } from "./pages/sign-in.js";
import { applyTheme } from "./preferences.js";
import { getPageShortcuts, handleNavigation, refreshPage, showPage } from "./router.js";
import { mountShell, refreshShell, showConnectionStatus } from "./shell.js";
import { listenForShortcuts } from "./shortcuts.js";
import { startTimeLabelUpdates } from "./ui/time.js";

const SIGN_IN_LINK_PREFIX = "#link=";
const INVALID_LINK_MESSAGE =
  "That sign-in link has been used or has expired. Ask an admin for a new one.";

/** Returns an error message on failure, otherwise undefined. */
async function redeemSignInLink() {
  if (!location.hash.startsWith(SIGN_IN_LINK_PREFIX)) return undefined;
  const secret = location.hash.slice(SIGN_IN_LINK_PREFIX.length);
  history.replaceState(null, "", `${location.pathname}#/`);
  try {
    await sendRequest("POST", "api/session", { secret });
    return undefined;
  } catch (error) {
    return isUnauthenticated(error) ? INVALID_LINK_MESSAGE : error.message;
  }
}

async function startApp() {
  // A network error is ignored here, because the next request reports it.
  const [errorMessage] = await Promise.all([redeemSignInLink(), loadProvider().catch(() => {})]);
  try {
    Object.assign(currentUser, await getJson("api/me"));
  } catch (error) {
    showPage(
      createSignInPage(errorMessage ?? (isUnauthenticated(error) ? undefined : error.message)),
    );
    return;
  }
  restoreRoute();
  mountShell(errorMessage && `${errorMessage} You are still signed in as before.`);
  listenForShortcuts(getPageShortcuts);
  startTimeLabelUpdates();
  await handleNavigation();
  watchLog({
    onChange: () => Promise.all([refreshPage(), refreshShell()]),
    onConnectionChange: showConnectionStatus,
  });
}

addEventListener("hashchange", () => {
  if (location.hash.startsWith(SIGN_IN_LINK_PREFIX)) location.reload();
  else if (currentUser.uri) handleNavigation();
});
addEventListener("signedout", () => location.reload(), { once: true });
applyTheme();
startApp();
