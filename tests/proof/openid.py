"""A real OpenID provider (npm's oidc-provider), and helpers that sign in to it."""

import base64
import hashlib
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx
import jwt
from support import find_program, require_dependency

PROVIDER_DIRECTORY = Path(__file__).with_name("provider")
CLIENT_ID = "chap"
UNUSED_REDIRECT_URI = "http://127.0.0.1/callback"


def build_account(name, **claims):
    return {"sub": f"id-{name}", "email": f"{name}@example.org", "email_verified": True, **claims}


def build_human_uri(name):
    return f"human:{name}@example.org"


def create_http_client():
    return httpx.Client(trust_env=False, timeout=60)


def parse_query(url):
    return dict(parse_qsl(urlsplit(url).query))


class OidcProvider:
    def __enter__(self):
        require_dependency(
            (PROVIDER_DIRECTORY / "node_modules").is_dir(),
            f"oidc-provider (npm ci in {PROVIDER_DIRECTORY})",
        )
        command = [find_program("node"), PROVIDER_DIRECTORY / "provider.js"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.issuer = self.process.stdout.readline().strip()
        self.configure()
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()

    def configure(self, redirect=UNUSED_REDIRECT_URI, secret=None, alg="RS256", **settings):
        client = {"redirect_uris": [redirect], "id_token_signed_response_alg": alg}
        client |= {"client_secret": secret} if secret else {"token_endpoint_auth_method": "none"}
        clients = [client | {"client_id": name} for name in (CLIENT_ID, "another")]
        with create_http_client() as http:
            response = http.post(f"{self.issuer}/test", json={"clients": clients, **settings})
        self._key = jwt.PyJWK(response.json())

    def sign_claims(self, claims):
        """Signs arbitrary `claims` with the provider's key, even ones that it would not issue."""
        return jwt.encode(claims, self._key.key, "RS256", {"kid": self._key.key_id})

    def authorise(self, http, url, account):
        """Signs in at `url`, and returns the URL that the provider redirects to."""
        while url.startswith(f"{self.issuer}/"):
            response = http.post(url, json=account) if "/interaction/" in url else http.get(url)
            assert response.is_redirect, response.text
            url = str(response.next_request.url)
        return url

    def get_id_token(self, account, client=CLIENT_ID, nonce="unused"):
        verifier = "v" * 43
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        client_params = {"client_id": client, "redirect_uri": UNUSED_REDIRECT_URI}
        auth_params = client_params | {
            "response_type": "code",
            "scope": "openid email groups",
            "nonce": nonce,
        }
        auth_params |= {
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        with create_http_client() as http:
            url = str(httpx.URL(f"{self.issuer}/auth", params=auth_params))
            code = parse_query(self.authorise(http, url, account))["code"]
            token_params = {
                "grant_type": "authorization_code",
                "code": code,
                "code_verifier": verifier,
            }
            return http.post(f"{self.issuer}/token", data=client_params | token_params).json()[
                "id_token"
            ]
