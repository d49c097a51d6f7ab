import contextlib

import pytest

from tests.clients.official import Hosts


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Hosts(stack, tmp_path_factory.mktemp("state"))
