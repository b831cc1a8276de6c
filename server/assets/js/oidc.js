// Sign-in through the server's OpenID Connect provider.

import { currentUser, getJson } from "./api.js";
import { h } from "./ui/dom.js";

const STEP_UP_REQUIRED = -32402;
const RETURN_ROUTE_KEY = "chap.returnTo";

/** `issuer` is set only if the server has a provider. */
export const provider = {};

export async function loadProvider() {
  Object.assign(provider, await getJson("api/provider"));
}

export const getProviderName = () => new URL(provider.issuer).host;

export function renderProviderLink(label, query) {
  const href = `auth/login${query ? `?${new URLSearchParams(query)}` : ""}`;
  const onclick = () =>
    withSessionStorage((storage) => storage.setItem(RETURN_ROUTE_KEY, location.hash));
  return h("a.button.primary", { href, onclick }, label);
}

/** Returns a re-authentication prompt if `error` requires step-up, otherwise undefined. */
export function renderStepUpPrompt(error) {
  if (error.code !== STEP_UP_REQUIRED || !provider.issuer) return undefined;
  return [
    h("p", h("b", "This needs a recent sign-in. "), "Nothing changed. Sign in, then do it again."),
    renderProviderLink("Sign in again", { fresh: 1, workspace: currentUser.workspace }),
  ];
}

/** Restores the route saved before sign-in. The OIDC callback always redirects to the inbox. */
export function restoreRoute() {
  withSessionStorage((storage) => {
    const savedHash = storage.getItem(RETURN_ROUTE_KEY);
    storage.removeItem(RETURN_ROUTE_KEY);
    if (savedHash && !location.hash) history.replaceState(null, "", savedHash);
  });
}

function withSessionStorage(callback) {
  try {
    callback(sessionStorage);
  } catch {
    // If `sessionStorage` is blocked, the user returns to the inbox.
  }
}
