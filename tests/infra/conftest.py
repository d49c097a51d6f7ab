"""What the infrastructure tests share."""

from pathlib import Path

import pytest

from tests.e2e.conftest import clean_environment, docker, fresh  # noqa: F401
from tests.e2e.stack import run


def pytest_collection_modifyitems(items):
    # The first test to use a fixture also builds its images or applies its Terraform.
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.timeout(900))


@pytest.fixture(scope="session")
def tools_image(docker):  # noqa: F811
    here, tag = Path(__file__).parent, "moorage-test-infra-tools"
    options = ["--build-arg", "DEBIAN_IMAGE", "--file", here / "tools.Dockerfile", "--tag", tag]
    run("docker", "buildx", "build", "--load", *options, here)
    return tag
