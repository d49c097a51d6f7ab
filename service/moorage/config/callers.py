"""The `callers` section of a config file: who may use what, and with which credentials of their own."""

import difflib
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, field_validator

from moorage.access.policy import KINDS, SCOPE, Policy, Rule
from moorage.config import file
from moorage.config.settings import SCOPE_NAME
from moorage.config.targets import Credentials, ServerSpec
from moorage.config.variables import Variables
from moorage.protocol.errors import StartError


class _Use(BaseModel):
    # No other tool writes here, and an unknown key that was meant to restrict would otherwise grant.
    model_config = ConfigDict(extra="forbid")

    tools: list[str] | None = None
    prompts: list[str] | None = None
    resources: list[str] | None = None
    env: dict[str, file.Text] = {}
    headers: dict[str, file.Text] = {}


class _Caller(BaseModel):
    model_config = ConfigDict(extra="forbid")

    servers: dict[str, _Use]

    @field_validator("servers", mode="before")
    @classmethod
    def _may_be_a_list(cls, value: Any) -> Any:
        return {str(name): {} for name in value} if isinstance(value, list) else value


def load(path: Path, document: dict[str, Any], specs: list[ServerSpec]) -> tuple[Policy | None, list[ServerSpec]]:
    """Also returns the servers, with their callers' credentials."""
    try:
        file.refuse_near_misses(document.keys() - file.SECTIONS, ["callers"])
        if "callers" not in document:
            return None, specs
        callers = TypeAdapter(dict[str, _Caller]).validate_python(document["callers"])
    except ValidationError as error:
        problems = [_explain(problem["loc"], problem["msg"]) for problem in error.errors(include_input=False)]
        raise StartError("\n".join(f"{path}: {problem}" for problem in problems)) from None
    except ValueError as error:
        raise StartError(f"{path}: {error}") from None
    by_name, rules = {spec.name: spec for spec in specs}, []
    titles = [file.url_name(title) for title in file.entries(path, document)]
    for caller, entry in callers.items():
        for title, use in entry.servers.items():
            server = title if _is_pattern(title) else file.url_name(title)
            try:
                if caller.startswith(SCOPE) and not re.fullmatch(SCOPE_NAME, caller):
                    raise ValueError("A scope is printable ASCII without spaces, quotes or backslashes.")
                if not any(fnmatchcase(name, server) for name in titles):
                    raise ValueError(f"There is no such server.{_hint(server, titles)}")
                if (use.env or use.headers) and (server in by_name or _is_pattern(server)):
                    by_name[server] = _with_credentials(by_name.get(server), caller, use, Variables(path))
            except ValueError as error:
                raise StartError(f'{path}: caller "{caller}", server "{title}": {error}') from None
            only = {kind: tuple(names) for kind in KINDS if (names := getattr(use, kind)) is not None}
            rules.append(Rule(caller, server, only or None))
    return Policy(rules), list(by_name.values())


def _is_pattern(name: str) -> bool:
    return name.startswith(SCOPE) or re.search(r"[*?[]", name) is not None


def _hint(name: str, known: list[str]) -> str:
    return "".join(f' Did you mean "{close}"?' for close in difflib.get_close_matches(name, known, 1))


def _explain(where: tuple[int | str, ...], message: str) -> str:
    hint = _hint(str(where[-1]), ["servers", *_Use.model_fields]) if message.startswith("Extra") else ""
    return "callers" + "".join(f', "{part}"' for part in where) + f": {message}.{hint}"


def _with_credentials(spec: ServerSpec | None, caller: str, use: _Use, variables: Variables) -> ServerSpec:
    if spec is None or _is_pattern(caller):
        raise ValueError('"env" and "headers" are for one caller on one server. Name both exactly.')
    if spec.python or spec.isolation in ("shared", "stateless"):
        raise ValueError(
            'Its instance is shared between callers, so none can have their own "env" or "headers". '
            'That takes a "command" or "url" server with the isolation `session` or `caller`.'
        )
    if use.headers if spec.command else use.env:
        raise ValueError('A "command" server takes "env", and a "url" server takes "headers".')
    env = {name: variables.expand(value) for name, value in use.env.items()}
    own = Credentials(env, file.checked_headers(use.headers, variables))
    return replace(spec, credentials=spec.credentials | {caller: own})
