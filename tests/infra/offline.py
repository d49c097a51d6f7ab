"""Runs Terraform and the AWS CLI so that they cannot find a real account."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.e2e.stack import copy_repository, run
from tests.support.host import free_port


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"This test needs {program}. .ci/install installs it.")


class Offline:
    """A copy of the repository, and an environment whose only AWS is a port on loopback."""

    def __init__(self, scratch):
        need("terraform")
        self.folder = scratch / "checkout"
        self.terraform_folder = self.folder / "infra/terraform"
        copy_repository(self.folder)
        self.port = free_port()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "TF_"))} | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "CHECKPOINT_DISABLE": "1",
            "TFLINT_DISABLE_VERSION_CHECK": "1",
            "TF_CLI_ARGS": "-no-color",
        }
        # conda-forge puts the providers beside Terraform. Without them, `init` downloads its own.
        mirror = Path(shutil.which("terraform")).resolve().parents[1] / "plugins"
        if mirror.is_dir():
            settings = scratch / "terraformrc"
            settings.write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{mirror}" }}\n}}\n')
            self.env["TF_CLI_CONFIG_FILE"] = str(settings)

    def keep_logins_apart(self):
        """Gives Docker the developer's settings without their logins, in a folder where ours can be left."""
        theirs, ours = Path(os.environ.get("DOCKER_CONFIG", Path.home() / ".docker")), self.folder.with_name("docker")
        ours.mkdir()
        settings = {}
        for entry in theirs.glob("*"):
            if entry.name == "config.json":
                settings = {key: value for key, value in json.loads(entry.read_text()).items() if "cred" not in key}
            else:
                (ours / entry.name).symlink_to(entry)
        # With no entry at all, Docker would turn to the system's keychain.
        (ours / "config.json").write_text(json.dumps(settings | {"auths": {"127.0.0.1": {}}}))
        self.env["DOCKER_CONFIG"] = str(ours)

    def run(self, *command, cwd=None, **options):
        return run(*command, cwd=cwd or self.folder, env=self.env, **options)

    def terraform(self, module, *args, **options):
        return self.run("terraform", *args, cwd=self.terraform_folder / module, **options)
