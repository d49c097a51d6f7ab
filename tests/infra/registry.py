"""A real image registry, with a login. Docker accepts plain HTTP from it because it is on loopback."""

import contextlib
import json

import httpx2

from tests.e2e.stack import run
from tests.support.host import free_port, wait_for

NAME = "team/moorage"
USER, PASSWORD = "AWS", "123456789012-auth-token"  # What moto's ECR hands out.
CONFIG = {
    "version": "0.1",
    "http": {"addr": ":5000"},
    "storage": {"filesystem": {"rootdirectory": "/tmp/images"}},
    "auth": {"htpasswd": {"realm": "tests", "path": "/tmp/users"}},
}
# It reads only bcrypt hashes, which Debian's Perl can make.
SERVE = """
echo "$0" >/tmp/config.yml
perl -e 'print "$ARGV[0]:", crypt($ARGV[1], q($2b$04$) . "." x 22)' "$1" "$2" >/tmp/users
exec docker-registry serve /tmp/config.yml
"""
MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


class Registry:
    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"
        self.repository = f"{self.address}/{NAME}"

    def ask(self, method, path):
        url = f"http://{self.address}/v2/{path}"
        return httpx2.request(
            method, url, headers={"Accept": MANIFEST}, auth=(USER, PASSWORD), trust_env=False, timeout=60
        )

    def answers(self):
        with contextlib.suppress(httpx2.TransportError):
            return self.ask("GET", "").is_success

    def tags(self, name=NAME):
        return self.ask("GET", f"{name}/tags/list").raise_for_status().json()["tags"]

    def log_in(self, offline):
        login = 'echo "$1" | docker login --username "$0" --password-stdin "$2"'
        offline.run("sh", "-c", login, USER, PASSWORD, self.address)

    def missing_layers(self, tag):
        layers = self.ask("GET", f"{NAME}/manifests/{tag}").raise_for_status().json()["layers"]
        assert layers
        return [layer for layer in layers if not self.ask("HEAD", f"{NAME}/blobs/{layer['digest']}").is_success]


@contextlib.contextmanager
def registry(tools_image):
    made = Registry()
    serve = ["sh", "-ec", SERVE, json.dumps(CONFIG), USER, PASSWORD]
    container = run(
        "docker", "run", "--detach", "--publish", f"{made.address}:5000", tools_image, *serve
    ).stdout.strip()
    try:
        wait_for(made.answers, 60, "the registry")
        yield made
    finally:
        run("docker", "rm", "--force", container)
