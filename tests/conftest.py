"""Rules for the whole test run."""

import os
import sys
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail every test that would be skipped")


def pytest_configure(config):
    config.addinivalue_line("markers", "conformance: runs the official MCP conformance suite")
    # Tests run programs from the virtualenv, such as uvx, whether or not it was activated.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if config.getoption("--no-skips"):
        config.pluginmanager.register(NoSkips())


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


class NoSkips:
    """On a machine that should have everything, a skip means that something went untested."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self):
        return self.refuse((yield))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self):
        return self.refuse((yield))

    @staticmethod
    def refuse(report):
        if report.skipped and not hasattr(report, "wasxfail"):
            _path, _line, reason = report.longrepr
            report.outcome = "failed"
            report.longrepr = f"--no-skips allows no skip. {reason}"
        return report
