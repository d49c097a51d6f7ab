"""An OAuth provider on loopback, which approves everybody."""

import base64
import hashlib
import json
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.mocks import Mock, QuietHandler


class Issuer(Mock):
    def __init__(self):
        super().__init__(_Handler)
        self.key_fetches = 0
        self.authorization = None
        self.rotate()

    def rotate(self):
        self.key, self.key_id = ec.generate_private_key(ec.SECP256R1()), str(time.time_ns())

    def token(self, audience, *, signed_with=None, key_id=None, **claims):
        claims = {"iss": self.url, "aud": audience, "sub": "ada", "scope": "mcp", "exp": time.time() + 600} | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(claims, signed_with or self.key, "ES256", {"kid": key_id or self.key_id})


class _Handler(QuietHandler):
    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        issuer, address = self.server, urlsplit(self.path)
        if address.path == "/keys":
            issuer.key_fetches += 1
            key = jwt.algorithms.ECAlgorithm.to_jwk(issuer.key.public_key(), as_dict=True)
            self.reply(200, {"keys": [key | {"kid": issuer.key_id, "use": "sig"}]})
        elif address.path == "/authorize":
            issuer.authorization = asked = dict(parse_qsl(address.query))
            self.reply(302, {}, location=f"{asked['redirect_uri']}?{urlencode({'code': 'c', 'state': asked['state']})}")
        elif address.path == "/.well-known/openid-configuration":
            paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            metadata = {name: f"{issuer.url}/{path}" for name, path in paths.items()}
            abilities = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self.reply(
                200, metadata | abilities | {"issuer": issuer.url, "registration_endpoint": f"{issuer.url}/register"}
            )
        else:
            self.reply(404, {})

    def do_POST(self):
        body = self.body().decode()
        if self.path == "/register":
            self.reply(201, json.loads(body) | {"client_id": "a-client", "token_endpoint_auth_method": "none"})
            return
        form, asked = dict(parse_qsl(body)), self.server.authorization
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        assert proof.decode() == asked["code_challenge"]
        token = self.server.token(form["resource"], scope=asked.get("scope", ""))
        self.reply(200, {"access_token": token, "token_type": "Bearer", "expires_in": 600})
