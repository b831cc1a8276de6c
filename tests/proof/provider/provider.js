// The oidc-provider package on loopback. Tests configure it at /test and supply the accounts.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const KEY_TYPES = {
  RS256: ["rsa", { modulusLength: 2048 }],
  ES256: ["ec", { namedCurve: "P-256" }],
  EdDSA: ["ed25519"],
};
const accounts = new Map();
let keys = generateKeys();
let provider;

function generateKeys() {
  return Object.values(KEY_TYPES).map((type) => ({
    ...generateKeyPairSync(...type).privateKey.export({ format: "jwk" }),
    kid: randomUUID(),
  }));
}

function configure({ clients, rotate }) {
  if (rotate) keys = generateKeys();
  provider = new Provider(issuer, {
    clients,
    jwks: { keys },
    cookies: { keys: ["for tests"] },
    acrValues: ["password", "mfa"],
    claims: {
      openid: ["sub", "acr", "auth_time", "chap_participant_uri", "cnf"],
      email: ["email", "email_verified"],
      groups: ["groups"],
    },
    conformIdTokenClaims: false,
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    ttl: { IdToken: 600, AccessToken: 600, Grant: 600, Interaction: 600, Session: 600 },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ ...accounts.get(sub), sub }) }),
  });
}

async function signIn(request, response) {
  const { sub, acr, auth_time: ts, ...claims } = await json(request);
  accounts.set(sub, claims);
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: sub, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, {
    login: { accountId: sub, acr, ts },
    consent: { grantId: await grant.save() },
  });
}

const server = createServer(async (request, response) => {
  if (request.url === "/test") {
    configure(await json(request));
    response.end(JSON.stringify(keys[0]));
  } else if (request.url.startsWith("/interaction/")) {
    await signIn(request, response);
  } else {
    provider.callback()(request, response);
  }
});
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${server.address().port}`;
console.log(issuer);
