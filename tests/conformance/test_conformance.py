"""The official suite passes through Moorage exactly as it does under the SDK's own transport."""

import contextlib
import subprocess
import sys

import pytest

from tests.conformance.suite import RESUMPTION, assert_conformant
from tests.support.host import ROOT, free_port, serve, wait_for
from tests.support.node import require_node
from tests.support.targets import is_listening

# As a child, the fixture is started anew for each of some thirty sessions.
pytestmark = [pytest.mark.conformance, pytest.mark.timeout(300)]

FIXTURE = "tests/servers/conformance.py"


@contextlib.contextmanager
def under_the_sdk(*removed_tools):
    require_node()
    port = free_port()
    command = [sys.executable, "-m", "tests.conformance.reference", str(port), *removed_tools]
    with subprocess.Popen(command, cwd=ROOT) as process:
        try:
            wait_for(lambda: is_listening(port), 60, "the SDK's server")
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def passed_by_the_sdk():
    with under_the_sdk() as url:
        return assert_conformant(url)


def test_a_python_server_passes_every_check_that_it_passes_under_the_sdk(passed_by_the_sdk):
    with serve(f"{FIXTURE}:server") as host:
        assert assert_conformant(host.mcp) == passed_by_the_sdk


def test_a_child_passes_the_same_checks(passed_by_the_sdk):
    with serve("--", sys.executable, FIXTURE) as host:
        passed = assert_conformant(host.mcp, closes_streams=False)
    assert passed == [check for check in passed_by_the_sdk if check.id != RESUMPTION]


def test_a_check_cannot_pass_because_its_tool_is_missing():
    with under_the_sdk("test_error_handling", "test_logging_tool") as url, pytest.raises(AssertionError) as verdict:
        assert_conformant(url)
    assert "the tool test_logging_tool is missing" in str(verdict.value)
    assert "tools-call-error passed on a failed call" in str(verdict.value)
    assert "the suite exited" not in str(verdict.value), "The suite now notices this by itself."
