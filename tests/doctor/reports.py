"""Runs `moorage doctor`, and reads its report."""

import json

from click.testing import CliRunner

from moorage.doctor import command
from tests.support.host import key_of, run

CALLER = "tester"
KEY = key_of(CALLER)["x-api-key"]
WITH_KEY = ("--header", f"Authorization: Bearer {KEY}")


class Report:
    def __init__(self, document):
        self.document = document
        self.checks = {check["name"]: check for check in document["checks"]}

    def named(self, status):
        return {name for name, check in self.checks.items() if check["status"] == status}

    def only_failure(self, name, layer):
        """The evidence and the fix, once it is clear that nothing else is blamed."""
        assert self.named("failed") == {name}, self
        assert self.checks[name]["layer"] == layer, self
        return self.checks[name]["evidence"], self.checks[name]["fix"]

    def __repr__(self):
        return "\n".join(f"{c['status']} {c['name']}: {c['evidence']}" for c in self.checks.values())


def invoke(*args):
    """In this process, which saves each test the imports."""
    return CliRunner().invoke(command.doctor, list(map(str, args)), catch_exceptions=False)


def read(status, printed):
    report = Report(json.loads(printed))
    assert status == (1 if report.named("failed") else 0), report
    assert report.document["ok"] == (status == 0)
    return report


def doctor(*args):
    done = invoke("--json", *args)
    assert KEY not in done.output
    return read(done.exit_code, done.stdout)


def doctor_of_command(words, *options):
    done = run("doctor", "--json", *options, "--", *words)
    assert "Traceback" not in done.stderr, done.stderr
    return read(done.returncode, done.stdout)
