"""What a user installs works with nothing of the checkout in reach."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request

import pytest

from tests.e2e.stack import copy_repository, run
from tests.support import host
from tests.support.environments import uv
from tests.support.host import ROOT, key_of, keys_of, wait_for

LOCK = ROOT / "requirements/runtime.txt"
CALLER = "operator"
ANALYSIS = ("--call", "analyze_file", "--args", json.dumps({"path": "boat.py", "analysisType": "structure"}))

pytestmark = pytest.mark.timeout(900)  # The first run on a machine downloads every dependency.


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files here, so that changes not yet committed are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    copy_repository(folder)
    run("git", "add", "--all", cwd=folder)
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run("git", *identity, "commit", "--quiet", "--message", "Everything", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=repository)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(params=["3.11", "3.13"])
def python(request, tmp_path):
    """The Python of a new, empty environment."""
    found = shutil.which(f"python{request.param}")
    # A version manager's shim is on PATH whether or not it has that Python to run.
    if not found or run(found, "--version", check=False).returncode:
        pytest.skip(f"python{request.param} is not on PATH")
    uv("venv", "--python", found, tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    assert run(python, "--version").stdout.startswith(f"Python {request.param}.")
    return python


@pytest.fixture(params=["wheel", "git"])
def program(request, python, wheel, repository):
    if request.param == "wheel":
        # The lock only picks versions: what is installed is what the wheel asks for.
        uv("pip", "install", "--python", python, "--constraint", LOCK, wheel)
    else:
        uv("pip", "sync", "--python", python, LOCK)  # pip would take half a minute over the same packages.
        pip = (sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check")
        run(*pip, "install", f"git+{repository.as_uri()}")
    return python.with_name("moorage")


def get(url):
    with urllib.request.urlopen(urllib.request.Request(url, headers=key_of(CALLER)), timeout=30) as response:
        return response.read().decode()


def assert_doctor_passes(workspace, *args):
    done = host.run("doctor", "--json", "--timeout", 60, *ANALYSIS, *args, cwd=workspace)
    assert done.returncode == 0, done.stdout + done.stderr
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert [checks[name]["status"] for name in ("handshake", "tools", "call")] == ["passed"] * 3
    assert "set_sail" in checks["call"]["evidence"]  # Only the parser's packaged queries can find it.


def test_an_install_runs_serve_stdio_the_console_and_doctor(program, python, tmp_path, monkeypatch):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    (workspace / "boat.py").write_text("def set_sail():\n    pass\n")
    monkeypatch.setattr(host, "MOORAGE", [str(program)])
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    imported = subprocess.check_output([python, "-c", "import moorage; print(moorage.__file__)"], cwd=workspace)
    assert imported.startswith(bytes(tmp_path))

    assert_doctor_passes(workspace, "--", program, "stdio")
    with host.serve(cwd=workspace, env=keys_of(CALLER)) as served:
        assert_doctor_passes(workspace, served.mcp, "--header", f"X-API-Key: {key_of(CALLER)['x-api-key']}")
        assert served.mcp.removeprefix("http://127.0.0.1") in get(served.url)
        assert "<title>Moorage console" in get(f"{served.url}/console")
        wait_for(lambda: "analyze_file" in get(f"{served.url}/console/data"), what="the call to show in the console")
