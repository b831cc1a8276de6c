// HTTP and JSON-RPC client for the server.

import { getActivePasskeys, signWithPasskey } from "./passkeys.js";

export const STALE_ARTEFACT = -32074;
const SIGNATURE_REQUIRED = -32070;
const ALREADY_ACCEPTED = -32075;
const UNAVAILABLE = -32094;
const UNAUTHENTICATED = -32095;
const RETRY_DELAYS_MS = [300, 1000, 2500];

export class ApiError extends Error {
  constructor({ code, message, data }) {
    super(message);
    Object.assign(this, { code, data });
  }
}

/** The signed-in member: `workspace`, `uri` and `role`. */
export const currentUser = {};

export const isAdmin = () => currentUser.role === "admin";
export const isUnauthenticated = (error) => error.code === UNAUTHENTICATED;
export const isSignatureRequired = (error) => error.code === SIGNATURE_REQUIRED;
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function sendRequest(method, path, body, signal) {
  let responseBody;
  try {
    const headers = { "content-type": "application/json", "x-chap-console": "1" };
    const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) });
    responseBody = await response.json();
  } catch {
    throw new ApiError({ code: UNAVAILABLE, message: "The server did not answer." });
  }
  if (!responseBody.error) return responseBody;
  if (isUnauthenticated(responseBody.error) && currentUser.uri)
    dispatchEvent(new Event("signedout"));
  throw new ApiError(responseBody.error);
}

export function getJson(path, query = {}, signal = undefined) {
  const nonEmptyParams = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return sendRequest("GET", `${path}?${new URLSearchParams(nonEmptyParams)}`, undefined, signal);
}

function buildEnvelope(method, params) {
  return {
    jsonrpc: "2.0",
    id: generateId(),
    method,
    params: { workspace: currentUser.workspace, from: currentUser.uri, ...params },
  };
}

const sendEnvelope = async (envelope) => (await sendRequest("POST", "chap", envelope)).result;

/** Calls a read-only method. */
export const call = (method, params) => sendEnvelope(buildEnvelope(method, params));

/** Calls a mutating method, and signs with a passkey if the server requires a signature. */
export async function write(method, params) {
  const envelope = buildEnvelope(method, { ...params, idempotency_key: generateId() });
  try {
    return await sendWithRetry(envelope);
  } catch (error) {
    const passkeys = isSignatureRequired(error) ? await fetchOwnPasskeys() : [];
    if (!passkeys.length) throw error;
    const { challenge } = await sendRequest("POST", "api/challenge", envelope);
    const sig = await signWithPasskey(challenge, passkeys);
    return sendWithRetry({ ...envelope, sig }).catch(ignoreAlreadyAccepted);
  }
}

/** A retried signed call fails with `ALREADY_ACCEPTED` instead of returning its result. */
function ignoreAlreadyAccepted(error) {
  if (error.code !== ALREADY_ACCEPTED) throw error;
  return {};
}

/** Retries with the same envelope, so its idempotency key deduplicates the call. */
async function sendWithRetry(envelope) {
  for (const delay of RETRY_DELAYS_MS) {
    try {
      return await sendEnvelope(envelope);
    } catch (error) {
      if (error.code !== UNAVAILABLE) throw error;
      await sleep(delay);
    }
  }
  return sendEnvelope(envelope);
}

export async function fetchOwnPasskeys() {
  const { members } = await call("workspace.describe");
  return getActivePasskeys(members.find(({ uri }) => uri === currentUser.uri));
}

/** Parses on the server: `JSON.parse` rounds large numbers and drops duplicate keys. */
export async function parseJson(text) {
  return (await sendRequest("POST", "api/parse", { text })).value ?? null;
}

export const fetchDiff = (before, after) => sendRequest("POST", "api/diff", { before, after });

function generateId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
