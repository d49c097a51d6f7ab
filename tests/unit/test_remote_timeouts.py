"""Connecting to a remote and reading from it have separate deadlines, and only the first failure is safe to retry."""

import contextlib
import socket

import pytest

from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.servers.channels import http


async def failure_of_a_post(listener):
    spec = ServerSpec("far", url=f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
    remote = http.Remote(spec, Settings.model_construct(call_timeout_seconds=0.1))
    try:
        with pytest.raises(TimeoutError) as raised:
            await remote.send("POST", {}, b"{}")
        return remote.broke(raised.value)
    finally:
        await remote.close()


async def test_a_remote_that_accepts_no_connection_was_sent_nothing(monkeypatch):
    monkeypatch.setattr(http, "CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener, contextlib.ExitStack() as queued:
        with contextlib.suppress(TimeoutError):  # The kernel ignores connections once the listener's queue is full.
            for _ in range(200):
                queued.enter_context(socket.create_connection(listener.getsockname(), timeout=0.2))
        failure = await failure_of_a_post(listener)
    assert "Nothing was sent" in str(failure) and failure.data["retryable"]


async def test_a_remote_that_takes_a_call_and_goes_quiet_may_have_run_it(monkeypatch):
    monkeypatch.setattr(http, "READ_MARGIN_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        failure = await failure_of_a_post(listener)
    assert "went quiet" in str(failure) and "retryable" not in failure.data
