import pytest

from tests.conformance.suite import assert_conformant
from tests.e2e.stack import serving


@pytest.mark.conformance
def test_the_official_suite_passes_through_nginx(docker):
    with serving("tests/servers/conformance.py:server") as stack:
        assert_conformant(f"{stack.url}/mcp")
