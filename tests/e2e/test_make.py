"""The commands that need no containers."""

import os
import re
import shutil
import sys

import pytest

from tests.e2e.stack import copy_repository, run
from tests.support.host import ROOT


@pytest.fixture
def make_with_only(tmp_path):
    """Runs make in a copy of the repository, on a machine that has only the shell's tools and `programs`."""
    copy_repository(tmp_path / "checkout")
    (tmp_path / "bin").mkdir()

    def make(target, *programs, **env):
        for name in ["make", "sh", "dirname", *programs]:
            (tmp_path / "bin" / name).symlink_to(shutil.which(name))
        return run("make", target, cwd=tmp_path / "checkout", env={"PATH": str(tmp_path / "bin"), **env}, check=False)

    return make


def test_make_up_without_docker_names_make_run(make_with_only):
    failed = make_with_only("up")
    assert failed.returncode != 0
    assert "Docker is not installed. To serve without Docker, use `make run`." in failed.stderr


def test_make_up_without_an_engine_names_make_run(docker, make_with_only, tmp_path):
    failed = make_with_only("up", "docker", DOCKER_HOST=f"unix://{tmp_path}/none", HOME=str(tmp_path))
    assert failed.returncode != 0
    assert "No Docker engine answers" in failed.stderr
    assert "`make run`" in failed.stderr


def test_make_run_without_python_says_which_it_needs(make_with_only):
    failed = make_with_only("run")
    assert failed.returncode != 0
    assert "Python 3.11 or later" in failed.stderr


def test_make_help_lists_every_command(make_with_only):
    listed = {line.split()[1] for line in make_with_only("help", "awk").stdout.splitlines()}
    makefiles = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("infra/*/targets.mk")])
    assert listed == set(" ".join(re.findall(r"(?m)^\.PHONY:(.*)", makefiles)).split())


@pytest.mark.parametrize(
    "skipping",
    [
        "def test_it(): pytest.skip('no widget')",
        "@pytest.mark.skip(reason='no widget')\ndef test_it(): pass",
        "pytest.skip('no widget', allow_module_level=True)",
    ],
)
def test_a_skip_is_named_and_fails_the_run_under_no_skips(tmp_path, skipping):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_passes.py").write_text("def test_it(): pass")
    (tmp_path / "test_skips.py").write_text(f"import pytest\n{skipping}")
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    lenient = run(sys.executable, "-m", "pytest", "-ra", cwd=tmp_path, env=env)
    strict = run(sys.executable, "-m", "pytest", "--no-skips", cwd=tmp_path, env=env, check=False)

    assert "no widget" in lenient.stdout
    assert strict.returncode != 0
    assert "--no-skips allows no skip. Skipped: no widget" in strict.stdout
