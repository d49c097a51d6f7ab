"""Terraform's own checks. The assertions are in the .tftest.hcl files beside the modules."""

import re

import pytest

from tests.infra.offline import Offline, need


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    return Offline(tmp_path_factory.mktemp("terraform"))


def test_the_files_are_formatted(offline):
    offline.terraform(".", "fmt", "-check", "-diff", "-recursive")


def test_tflint_finds_nothing(offline):
    need("tflint")
    folder = offline.terraform_folder
    offline.run("tflint", "--recursive", "--config", folder / ".tflint.hcl", cwd=folder)


@pytest.mark.parametrize("module", ["modules/cloud-init", "aws"])
def test_the_module_is_valid_and_passes_its_tests(offline, module):
    offline.terraform(module, "init")
    assert "Warning" not in offline.terraform(module, "validate").stdout
    files = (offline.terraform_folder / module / "tests").glob("*.tftest.hcl")
    runs = sum(len(re.findall(r"(?m)^run ", file.read_text())) for file in files)
    assert runs > 0
    assert f"{runs} passed, 0 failed." in offline.terraform(module, "test").stdout
