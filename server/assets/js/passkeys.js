// Passkey registration and signing with WebAuthn.

const ES256 = -7;
const IP_ADDRESS = /^(\[.*\]|[\d.]+)$/;
const ERROR_MESSAGES = {
  NotAllowedError: "No passkey was used, so nothing was recorded. Try again.",
  InvalidStateError: "This device holds one of your passkeys already. Use another for a spare.",
};

/** Returns why WebAuthn is unavailable on this page, or undefined if it is available. */
export function getUnsupportedReason() {
  if (IP_ADDRESS.test(location.hostname))
    return `Passkeys need a host name, and ${location.hostname} is an IP address. Open the console by its name.`;
  if (!isSecureContext) return "Passkeys need HTTPS, and this page came without it.";
  return globalThis.PublicKeyCredential ? undefined : "This browser has no passkeys.";
}

/** Returns the key records of a member's active passkeys. */
export function getActivePasskeys({ key_history = [], jwks }) {
  const isActive = ({ kid }) => jwks?.keys.some((key) => key.kid === kid);
  return key_history.filter((key) => key.jwk.webauthn && isActive(key));
}

/** Registers a passkey and returns its public key as a JWK. `kid` is the credential id. */
export async function createPasskey(name, existingPasskeys) {
  const generateRandomBytes = () => crypto.getRandomValues(new Uint8Array(32));
  const { id, response } = await requestCredential("create", {
    rp: { id: location.hostname, name: "CHAP" },
    // A stable user id would let a new passkey overwrite an active one on the authenticator.
    user: { id: generateRandomBytes(), name, displayName: name },
    challenge: generateRandomBytes(),
    pubKeyCredParams: [{ type: "public-key", alg: ES256 }],
    authenticatorSelection: { userVerification: "required", residentKey: "preferred" },
    excludeCredentials: toCredentialDescriptors(existingPasskeys),
  });
  const algorithm = { name: "ECDSA", namedCurve: "P-256" };
  const key = await crypto.subtle.importKey("spki", response.getPublicKey(), algorithm, true, []);
  const { kty, crv, x, y } = await crypto.subtle.exportKey("jwk", key);
  const webauthn = { rp_id: location.hostname, origins: [location.origin] };
  return { kty, crv, x, y, kid: id, webauthn };
}

/** Signs `challenge` with one of `passkeys` and returns the envelope's `sig` value. */
export async function signWithPasskey(challenge, passkeys) {
  const allowCredentials = toCredentialDescriptors(passkeys.filter(matchesCurrentOrigin));
  if (!allowCredentials.length) {
    const origins = new Set(passkeys.map(getPasskeyOrigin));
    throw new Error(`This needs your passkey, which works only at ${[...origins].join(" or ")}.`);
  }
  const { id, response } = await requestCredential("get", {
    challenge: decodeBase64Url(challenge),
    allowCredentials,
    userVerification: "required",
  });
  const parts = [response.authenticatorData, response.clientDataJSON, response.signature];
  return `webauthn:${id}:${parts.map(encodeBase64Url).join(".")}`;
}

export const getPasskeyOrigin = ({ jwk: { webauthn } }) => webauthn.origins?.[0] ?? webauthn.rp_id;

function matchesCurrentOrigin({ jwk: { webauthn } }) {
  const { rp_id, origins } = webauthn;
  return rp_id === location.hostname && (!origins?.length || origins.includes(location.origin));
}

async function requestCredential(action, publicKey) {
  if (getUnsupportedReason()) throw new Error(getUnsupportedReason());
  try {
    return await navigator.credentials[action]({ publicKey });
  } catch (error) {
    throw new Error(ERROR_MESSAGES[error.name] ?? `The passkey failed: ${error.message}`);
  }
}

const toCredentialDescriptors = (passkeys) =>
  passkeys.map(({ kid }) => ({ type: "public-key", id: decodeBase64Url(kid) }));

function encodeBase64Url(buffer) {
  const text = btoa(String.fromCharCode(...new Uint8Array(buffer)));
  return text.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

function decodeBase64Url(text) {
  const bytes = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
  return Uint8Array.from(bytes, (byte) => byte.charCodeAt(0));
}
