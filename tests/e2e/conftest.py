"""What every container test needs."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from tests.clients import official
from tests.e2e.stack import checkout
from tests.support.host import ROOT


def pytest_collection_modifyitems(items):
    # The first test to run also builds the images.
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.timeout(900))


@pytest.fixture(scope="module", autouse=True)
def clean_environment():
    """Hides the developer's settings, and an outer make's, from the make and Compose that tests run."""
    prefixes = ("MOORAGE_", "MCP_", "OTEL_", "WORK_DIR", "COMPOSE_", "MAKE")
    names = {"ARGS", "CONFIG", "GIVEN", "MFLAGS", "PORT", "REPLICAS", "DEPLOY_SECONDS", "TLS_FOLDER"}
    names |= {"DASHBOARDS", "TLS", "SERVICE_IMAGE", "NGINX_IMAGE", "CERTIFICATES_IMAGE", "PULL_POLICY"}
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(prefixes) or name in names]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def docker(tmp_path_factory):
    """Builds the images from this checkout, or skips the test where there is no Docker."""
    compose = ["sh", ROOT / "scripts/compose.sh", "--env-file", os.devnull]
    plain = {"SERVICE_IMAGE": "", "NGINX_IMAGE": "", "TLS": "off", "DASHBOARDS": "off"}
    found = subprocess.run([*compose, "version"], capture_output=True, text=True)
    if found.returncode:
        pytest.skip(f"The container tests need Docker. {found.stderr.splitlines()[-1].partition(' To serve')[0]}")
    # Two test processes that built at once would each tag an image of their own, under the other's feet.
    with (tmp_path_factory.getbasetemp().parent / "moorage-build.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run([*compose, "build"], check=True, env=os.environ | plain)


@pytest.fixture
def fresh(docker):
    """A checkout in which nothing has been started."""
    with checkout() as stack:
        yield stack


@pytest.fixture
def use_key_of(monkeypatch):
    """Makes the official clients send the key that a stack's `make up` printed."""
    return lambda stack: monkeypatch.setattr(official, "KEY", stack.key)
