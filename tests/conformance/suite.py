"""Runs the official conformance suite against an endpoint that serves tests/servers/conformance.py.

The suite's exit status is too lenient to rely on: it ignores warnings, skipped checks and unscored scenarios,
and several checks take "unknown tool" for the answer that they wanted. So the verdict is made here.
"""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.node import node_command, typescript_client

FRONTS = {"2025-11-25": "sessions", "2026-07-28": "stateless"}

# Run by the suite but left out of its score. They are required here.
UNSCORED = {
    "2025-11-25": {"server-session-lifecycle", "server-sse-polling", "json-schema-2020-12"},
    "2026-07-28": {"http-header-validation", "http-custom-header-server-validation", "json-schema-2020-12"},
}

# Each of these has a check that also passes when the tool does not exist.
EASILY_MISSED_TOOLS = {
    "test_simple_text",
    "test_error_handling",
    "test_logging_tool",
    "test_streaming_elicitation",
    "test_reconnection",
    "test_trigger_tool_change",
    "test_input_required_result_elicitation",
}

# Applies only when a quick answer comes as a stream, which is the server's choice on each request.
OPTIONAL = "server-sse-streams-functional"
# Applies only when a tool can close its own HTTP stream, which a stdio server cannot.
RESUMPTION = "server-sse-disconnect-resume"
# Added to most scenarios, so it does not show that a scenario tested anything of its own.
WIRE_SCHEMA = "wire-schema-valid"


@dataclass(frozen=True, order=True)
class Check:
    revision: str
    scenario: str
    id: str
    status: str
    evidence: str = field(compare=False)


def run_suite(url, revision):
    """Each scenario's checks, without the optional tasks extension, and the finished process."""
    with tempfile.TemporaryDirectory() as output:
        command = [*node_command("conformance"), "server", "--url", url, "--requirements", revision, "-o", output]
        suite = subprocess.run(command, capture_output=True, text=True, timeout=300)
        reports = {
            re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", path.parent.name)[1]: json.loads(path.read_text())
            for path in Path(output).glob("*/checks.json")
        }
    scenarios = {
        scenario: [
            Check(revision, scenario, c["id"], c["status"], json.dumps([c.get("errorMessage"), c.get("details")]))
            for c in checks
        ]
        for scenario, checks in reports.items()
        if not scenario.startswith("tasks-")
    }
    return scenarios, suite


def faults_in(scenario, checks):
    for check in checks:
        tool_failed = '"isError": true' in check.evidence
        if check.status not in ("SUCCESS", "INFO"):
            yield f"{check.id}: {check.status} {check.evidence[:600]}"
        elif tool_failed and not (scenario == "tools-call-error" and "intentionally" in check.evidence):
            yield f"{check.id} passed on a failed call: {check.evidence[:600]}"
    if not any(check.status == "SUCCESS" and check.id != WIRE_SCHEMA for check in checks):
        yield "no check of its own passed"


def assert_conformant(url, *, closes_streams=True):
    """Asserts that `url` passes in both revisions, and returns the checks that passed, sorted.

    Pass `closes_streams=False` when the fixture runs over stdio.
    """
    faults, passed = [], []
    for revision, front in FRONTS.items():
        listed = {tool["name"] for tool in typescript_client(front, url)["tools"]}
        faults += [f"{revision}: the tool {name} is missing" for name in sorted(EASILY_MISSED_TOOLS - listed)]

        scenarios, suite = run_suite(url, revision)
        faults += [f"{revision}: {name} did not run" for name in sorted(UNSCORED[revision] - scenarios.keys())]
        for name, checks in sorted(scenarios.items()):
            faults += [f"{revision} {name}: {fault}" for fault in faults_in(name, checks)]
            passed += [check for check in checks if check.status == "SUCCESS" and check.id != OPTIONAL]
        if suite.returncode:
            faults.append(f"{revision}: the suite exited with {suite.returncode} {suite.stderr[-600:]}")

    expected = {"server-sse-priming-event", "server-sse-retry-field"} | ({RESUMPTION} if closes_streams else set())
    faults += [f"{name} was never exercised" for name in sorted(expected - {check.id for check in passed})]
    assert not faults, "Not conformant:\n" + "\n".join(faults)
    return sorted(passed)
