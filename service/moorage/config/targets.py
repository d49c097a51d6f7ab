"""What to host: the description of one server, and the TARGET of the command line."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple
from urllib.parse import quote

from moorage.protocol.errors import StartError

Isolation = Literal["session", "caller", "shared", "stateless"]

BUILTIN = "moorage.builtin:server"


class Credentials(NamedTuple):
    """What one caller's instances get on top of the server's own settings."""

    env: dict[str, str]
    headers: dict[str, str]


@dataclass(frozen=True)
class ServerSpec:
    """Exactly one of `python`, `command` and `url` is set. Equal specs describe the same server."""

    name: str
    python: str | None = None
    command: tuple[str, ...] = field(default=(), repr=False)
    url: str | None = field(default=None, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    credentials: dict[str, Credentials] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    sse: bool = False
    isolation: Isolation = "session"
    max_instances: int | None = None
    start_timeout_seconds: float | None = None
    default: bool = field(default=False, compare=False)

    def for_caller(self, caller: str | None) -> "ServerSpec":
        own = self.credentials.get(caller or "")
        return replace(self, env=self.env | own.env, headers=self.headers | own.headers) if own else self


def endpoint_of(name: str, base_url: str, *, among: int) -> str:
    """Where clients find a server, which is one of `among`."""
    return f"{base_url}/mcp" if among == 1 else f"{base_url}/{quote(name)}/mcp"


def from_arguments(target: str | None, command: tuple[str, ...], isolation: Isolation | None) -> ServerSpec:
    if command:
        spec = ServerSpec("server", command=command)
    elif target is None or target == BUILTIN:
        spec = ServerSpec("workspace", python=BUILTIN, isolation="stateless")
    elif re.match(r"https?://", target, re.IGNORECASE):
        spec = ServerSpec("server", url=target)
    elif re.fullmatch(r".+:[\w.]+", target):
        spec = ServerSpec("server", python=target)
    else:
        raise StartError(
            f"{target!r} is not a target. Give `module:attr` or `file.py:attr` for a Python server object, "
            "`-- COMMAND ARGS` for a stdio server, an http(s) URL for a remote one, or `--config FILE`."
        )
    return replace(spec, isolation=isolation or spec.isolation, default=True)
