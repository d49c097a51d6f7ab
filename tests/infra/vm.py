"""A VM's rendered files in a folder, run against the local Docker engine."""

import contextlib
import json
import secrets
import sys

from tests.e2e.stack import run, share
from tests.infra import user_data
from tests.infra.streams import NAME
from tests.support.host import free_port

MODULE = "modules/cloud-init"


def local_images(repository):
    """The id of each tag that the engine has."""
    listed = run("docker", "images", "--no-trunc", "--format", "{{.Tag}} {{.ID}}", repository).stdout
    return dict(line.split() for line in listed.splitlines())


def untag(repository):
    listed = run("docker", "images", "--digests", "--format", "{{.Tag}} {{.Digest}}", repository).stdout
    # An image that was pushed, and whose tag a later build took, is left with only its digest.
    names = [f"@{digest}" if tag == "<none>" else f":{tag}" for tag, digest in map(str.split, listed.splitlines())]
    if names:
        run("docker", "rmi", "--no-prune", *(repository + name for name in names))


class Release:
    """What `make images` pushed to `registry`. The engine then forgets the tags, so a VM has to pull them."""

    def __init__(self, offline, tools_image, registry):
        self.offline, self.tools_image, self.registry = offline, tools_image, registry
        self.repository = registry.repository
        offline.keep_logins_apart()
        registry.log_in(offline)
        self.name = offline.run("make", "images", f"REPOSITORY={self.repository}").stdout.strip()
        self.built = local_images(self.repository)
        untag(self.repository)
        offline.terraform(MODULE, "init")

    def render(self, inputs):
        inputs = {"repository": self.repository, "release": self.name, "domain": NAME} | inputs
        (self.offline.terraform_folder / MODULE / "terraform.tfvars.json").write_text(json.dumps(inputs))
        self.offline.terraform(MODULE, "apply", "-auto-approve")
        encoded = self.offline.terraform(MODULE, "output", "-raw", "user_data_base64").stdout
        return user_data.checked(self.tools_image, encoded)


class VM:
    def __init__(self, release, root, *, listen=None, settings=None, scripts=None, **inputs):
        self.root, self.vault = root, root / "vault"
        self.vault.mkdir(parents=True)
        self.project = f"moorage-test-{secrets.token_hex(4)}"
        self.ports = {name: free_port() for name in ("http", "https", "node", "traces")} | (listen or {})
        local = {name: free_port() for name in ("PORT", "GRAFANA_PORT", "PROMETHEUS_PORT", "JAEGER_PORT")}
        self.settings = local | {"MOORAGE_WORKERS": 1} | (settings or {})
        inputs |= {
            "listen": {"address": "127.0.0.1", **self.ports},
            "settings": self.settings,
            "scripts": {"secrets": f"cp '{self.vault}'/* .", **(scripts or {})},
        }
        self.home = user_data.write_files(release.render(inputs), root)
        share(self.home)
        self.env = release.offline.env | {"COMPOSE_PROJECT_NAME": self.project, "VM_RUNTIME": str(root / "run")}

    def store(self, **values):
        for name, value in values.items():
            (self.vault / name).write_bytes(value if isinstance(value, bytes) else value.encode())

    def __call__(self, *args, check=True):
        # The umask of a systemd service.
        return run(self.home / "vm", *args, env=self.env, check=check, umask=0o022)

    def container(self, service):
        return self("ps", "--quiet", service).stdout.strip()

    def inspect(self, service):
        return json.loads(run("docker", "inspect", self.container(service)).stdout)[0]


@contextlib.contextmanager
def machine(release, root, **inputs):
    vm = VM(release, root, **inputs)
    try:
        yield vm
    finally:
        # pytest shows this only beside a failure.
        print(vm("logs", "--tail", "40", check=False).stdout, file=sys.stderr)
        vm("down", "--volumes", "--timeout", "0", check=False)
