"""The manual is true: its commands run, its examples load, and what it quotes and links to exists."""

import ast
import contextlib
import os
import re
import signal
import subprocess
import textwrap

import pytest

from moorage.config.settings import Settings
from moorage.config.source import FileSource
from tests.docs import reference
from tests.e2e.stack import copy_repository
from tests.support.host import ROOT, environment, free_port, wait_for
from tests.support.targets import is_listening

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for block in found]


@contextlib.contextmanager
def shell(script, cwd, env):
    """Runs commands as written, on the port in `env` in place of 3000."""
    command = ["bash", "-euc", script.replace("localhost:3000", f"localhost:{env['PORT']}")]
    with subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


@pytest.mark.timeout(600)
def test_the_readmes_first_screen_works_from_a_fresh_clone(tmp_path):
    clone, env = tmp_path / "a clone", environment(tmp_path / "state", {"PORT": free_port()})
    copy_repository(clone)
    start, call, _ = blocks("README.md", "sh")
    with shell(start, clone, env) as server:
        wait_for(lambda: server.poll() is not None or is_listening(int(env["PORT"])), 540, "make run")
        with shell(call, clone, env) as curl:
            assert curl.stdout.read() == blocks("README.md", "json")[0].strip()


def test_the_migration_guide_runs_as_written(tmp_path):
    env = environment(tmp_path, {"PORT": free_port()})
    with shell("".join(blocks("docs/migrating.md", "sh")), ROOT, env) as guide:
        output = guide.stdout.read()
        assert guide.wait() == 0, output
    assert "'hi'" in output  # The note came back through the doctor's call.


def test_the_configuration_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "Run python -m tests.docs.reference"


def test_the_example_env_file_holds_only_real_settings(monkeypatch):
    examples = dict(re.findall(r"^# ([A-Z_]+)=(.*)$", (ROOT / ".env.example").read_text(), re.MULTILINE))
    assert examples and examples.keys() <= set(map(Settings.variable, Settings.model_fields))
    monkeypatch.setattr(os, "environ", examples)
    assert Settings().workers == 4


@pytest.mark.parametrize("page", ["docs/hosting.md", "docs/security.md"])
def test_the_example_config_files_load(page, tmp_path, monkeypatch):
    (example,) = blocks(page, "json")
    for variable in re.findall(r"\$\{(\w+)\}", example):
        monkeypatch.setenv(variable, "a value")
    (tmp_path / "mcp.json").write_text(example)
    assert "files" in [spec.name for spec in FileSource(tmp_path / "mcp.json").read()]


def test_each_error_that_troubleshooting_quotes_is_one_that_we_give():
    trees = [ast.parse(path.read_text()) for path in ROOT.glob("service/moorage/**/*.py")]
    texts = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    quoted = re.findall(r"^\| `([^`]+)`", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    assert len(quoted) > 20
    assert [part for quote in quoted for part in quote.split(" … ") if part not in texts] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
