"""A deployment in a moto of its own, driven by the make targets that a user runs."""

import contextlib
import json
import subprocess

from tests.infra.offline import Offline, need
from tests.infra.registry import MANIFEST
from tests.support.host import wait_for
from tests.support.targets import is_listening

DOMAIN = "mcp.example.com"
ALLOWED = "203.0.113.0/24"


class Account(Offline):
    def aws(self, *args):
        return json.loads(self.run("aws", "--region", "eu-west-1", "--output", "json", *args).stdout or "null")

    def make(self, *args, **options):
        return self.run("make", *args, **options)

    def configure(self, **inputs):
        zone = self.aws("route53", "create-hosted-zone", "--name", "example.com", "--caller-reference", "test")
        self.zone = zone["HostedZone"]["Id"].split("/")[-1]
        inputs |= {
            "region": "eu-west-1",
            "domain": DOMAIN,
            "allowed_cidrs": [ALLOWED],
            "route53_zone_id": self.zone,
            # moto does not know Canonical's parameter.
            "ami_id": self.aws("ec2", "describe-images", "--query", "Images[?RootDeviceName=='/dev/sda1'].ImageId")[0],
        }
        text = "".join(f"{name} = {json.dumps(value)}\n" for name, value in inputs.items())
        (self.terraform_folder / "aws/terraform.tfvars").write_text(text)

    def add_release(self, release):
        """moto takes no `docker push`, so the tag is put through the API."""
        manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, "layers": [], "release": release})
        tag = ["--image-tag", f"{release}-stack"]
        self.aws("ecr", "put-image", "--repository-name", "moorage", "--image-manifest", manifest, *tag)

    def create_repository_at(self, address):
        """Creates only the repository, and has Terraform give its host as `address`. Returns the whole name."""
        output = f'output "repository" {{\n  value = "{address}/${{aws_ecr_repository.this.name}}"\n}}\n'
        (self.terraform_folder / "aws/registry_override.tf").write_text(output)
        self.terraform("aws", "init")
        self.terraform("aws", "apply", "-auto-approve", "-var", "release=none", "-target", "aws_ecr_repository.this")
        repository = self.terraform("aws", "output", "-raw", "repository").stdout
        assert repository == f"{address}/moorage"
        return repository

    def up(self, release, **options):
        # With a release, since the target would otherwise push to the real host that moto names.
        return self.make("cloud-up", f"RELEASE={release}", "ARGS=-auto-approve -parallelism=30", **options)

    @property
    def state(self):
        return (self.terraform_folder / "aws/terraform.tfstate").read_text()


@contextlib.contextmanager
def account(scratch):
    need("moto_server", "aws", "jq")
    made = Account(scratch)
    command = ["moto_server", "--host", "127.0.0.1", "--port", str(made.port)]
    # It takes a minute by default to issue a certificate.
    env = made.env | {"MOTO_ACM_VALIDATION_WAIT": "0"}
    with (scratch / "moto.log").open("w") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as moto:
        try:
            wait_for(lambda: is_listening(made.port), 120, "moto to listen")
            yield made
        finally:
            moto.kill()
