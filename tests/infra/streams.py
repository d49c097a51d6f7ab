"""Calls over TLS with curl, which speaks HTTP/2 and can be told where a name is."""

import contextlib
import json
import re
import socket
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509

from tests.e2e.calls import request
from tests.e2e.stack import run
from tests.support.client import bearer

NAME = "mcp.moorage.test"


@dataclass
class Endpoint:
    port: int
    authority: Path | None = None
    key: str = ""

    def curl(self, path, *options):
        scheme, trust = ("https", ["--cacert", self.authority]) if self.authority else ("http", [])
        where = ["--noproxy", "*", "--resolve", f"{NAME}:{self.port}:127.0.0.1", f"{scheme}://{NAME}:{self.port}{path}"]
        return ["curl", "--silent", "--show-error", "--max-time", "300", "--include", *trust, *options, *where]

    def get(self, path, *options):
        return run(*self.curl(path, *options), check=False).stdout

    def posting(self, tool, arguments, *options):
        post = request(tool, arguments, bearer(self.key))
        body = json.loads(post["content"])
        body["params"]["_meta"]["progressToken"] = 1
        headers = [word for header in post["headers"].items() for word in ("--header", ": ".join(header))]
        return self.curl("/mcp", "--no-buffer", "--data", json.dumps(body), *headers, *options)

    def call(self, tool, arguments, *options):
        """The whole response, headers included."""
        return run(*self.posting(tool, arguments, *options)).stdout

    def status(self):
        return int(self.call("length", {"text": ""}).split()[1])

    @contextlib.contextmanager
    def streaming(self, tool, arguments, *options):
        """Waits for the call's first progress event, and gives the rest of its stream."""
        with subprocess.Popen(self.posting(tool, arguments, *options), stdout=subprocess.PIPE, text=True) as curl:
            try:
                lines = []
                while "notifications/progress" not in (line := curl.stdout.readline()):
                    assert line, f"The stream ended with no progress: {lines}"
                    lines.append(line)
                yield curl.stdout
            finally:
                curl.kill()

    def serial(self):
        """That of the certificate that is being served, if one is."""
        context = ssl.create_default_context(cafile=self.authority)
        try:
            with socket.create_connection(("127.0.0.1", self.port), 30) as plain:
                secure = context.wrap_socket(plain, server_hostname=NAME)
        except OSError:
            return None
        with secure:
            return x509.load_der_x509_certificate(secure.getpeercert(binary_form=True)).serial_number


def result_in(text):
    last = re.findall(r"(?m)^(?:data: ?)?(\{.*)", text)[-1]
    return json.loads(last)["result"]["structuredContent"]["result"]


def pair(authority):
    """A new certificate's chain, key and serial number."""
    issued = authority.issue_cert(NAME)
    chain = b"".join(blob.bytes() for blob in issued.cert_chain_pems)
    return chain, issued.private_key_pem.bytes(), x509.load_pem_x509_certificate(chain).serial_number
