import pytest
from mcp import Client

from moorage.builtin import server
from tests.builtin.support import Workspace


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty WORK_DIR. Its parent is free for what must stay out of reach."""
    root = tmp_path.resolve() / "work"
    root.mkdir()
    for name in ("MOORAGE_CONFIG", "MOORAGE_ENV_FILE", "MOORAGE_STATE_DIR", "WORK_DIR_ALLOW", "WORK_DIR_DENY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("WORK_DIR", str(root))
    return root


@pytest.fixture
async def workspace(root):
    async with Client(server) as client:
        yield Workspace(root, client)
