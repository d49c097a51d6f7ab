"""Reads the `mcpServers` files of Claude Desktop, Claude Code, Cursor and VS Code, as they are."""

import difflib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import json5
from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveInt, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from moorage.config.arguments import is_header
from moorage.config.settings import Seconds
from moorage.config.targets import BUILTIN, Isolation, ServerSpec
from moorage.config.variables import Variables
from moorage.protocol.errors import StartError

SECTIONS = ("mcpServers", "servers", "mcp")
# Keys of other tools that look like a slip for one of ours.
FOREIGN = re.compile(r"envs|defaults|timeout|startuptimeout\w*|comment")
MAX_SLIP = 2  # A key that is longer than ours by more, such as "disabledTools", is another word.

# Comments and strings, so that the escapes of the second can be told from backslashes in the first.
_SPANS = re.compile(r"""//[^\n]*|/\*.*?\*/|(?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')""", re.DOTALL)

Text = Annotated[str, BeforeValidator(lambda value: str(value).lower() if type(value) in (bool, int, float) else value)]


def refuse_near_misses(given: Iterable[str], known: Iterable[str]) -> None:
    by_spelling = {key.lower(): key for key in known}
    for key in given:
        spelling = re.sub(r"[_ -]", "", key.lower())
        if key not in by_spelling.values() and not FOREIGN.fullmatch(spelling):
            for close in difflib.get_close_matches(spelling, by_spelling, 1, 0.74):
                if key[:1].lower() == close[:1] and len(spelling) <= len(close) + MAX_SLIP:
                    raise ValueError(f'"{key}" is not a key. Did you mean "{by_spelling[close]}"?')


class Switch(BaseModel):
    """Read first, since nothing else about a server that is off has to be right."""

    model_config = ConfigDict(alias_generator=to_camel, extra="ignore")

    disabled: bool | None = None
    enabled: bool | None = None

    @property
    def is_off(self) -> bool:
        return bool(self.disabled) or self.enabled is False


class Entry(Switch):
    command: str | None = None
    args: list[Text] = []
    env: dict[str, Text | None] = {}
    env_file: str | None = None
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, Text] = {}
    python: str | None = None
    type: Literal["stdio", "local", "http", "streamable-http", "streamableHttp", "streamable_http", "sse"] | None = None
    isolation: Isolation | None = None
    max_instances: PositiveInt | None = None
    start_timeout_seconds: Seconds | None = None
    default: bool = False

    @model_validator(mode="before")
    @classmethod
    def _has_no_slips(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError('It must be an object, such as {"command": "npx", "args": [...]}')
        refuse_near_misses(value, map(to_camel, cls.model_fields))
        return {key: item for key, item in value.items() if item is not None}

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(map(bool, (self.command, self.url, self.python))) != 1:
            raise ValueError('Give exactly one of "command", "url" and "python"')
        if self.python and (self.env or self.env_file):
            raise ValueError('A "python" server shares our process and its environment, so it takes no "env"')
        return self


def servers(path: Path, document: Any) -> list[ServerSpec]:
    specs, problems = [], []
    for title, entry in entries(path, document).items():
        try:
            if isinstance(entry, dict) and Switch.model_validate(entry).is_off:
                continue
            specs.append(_spec(title, Entry.model_validate(entry), path))
        except ValidationError as error:
            for problem in error.errors(include_input=False):
                where = "".join(f', "{part}"' for part in problem["loc"])
                problems.append(f'server "{title}"{where}: {problem["msg"].removeprefix("Value error, ")}')
        except (ValueError, OSError) as error:
            problems.append(f'server "{title}": {error}')
    problems += _conflicts(specs)
    if problems:
        raise StartError(
            "\n".join(f"{path}: {problem.rstrip('.')}{'' if problem[-1] == '?' else '.'}" for problem in problems)
        )
    return specs


def read(path: Path) -> Any:
    try:
        text = path.read_text("utf-8-sig")
        _refuse_lone_backslashes(text)
        return json5.loads(text, allow_duplicate_keys=False, parse_float=str)  # An argument 3.10 is not 3.1.
    except OSError as error:
        raise StartError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise StartError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise StartError(f"{path} is not valid JSON: {str(error).replace('<string>:', 'line ')}.") from None


def _refuse_lone_backslashes(text: str) -> None:
    """JSON forbids them. JSON5 drops them, which would quietly change a path or a pattern."""
    for span in _SPANS.finditer(text):
        if set(re.findall(r"\\(.)", span["string"] or "")) - set("\"'\\/bfnrtu"):
            line = text.count("\n", 0, span.start()) + 1
            raise ValueError(f"line {line} has a single backslash in a string. Write each one twice")


def entries(path: Path, document: Any) -> dict[str, Any]:
    if isinstance(document, dict):
        for section in SECTIONS:
            found = document.get(section)
            if isinstance(found, dict):
                # VS Code's settings.json has them one level down.
                return entries(path, found) if section == "mcp" else found
        try:
            refuse_near_misses(document, SECTIONS[:2])
        except ValueError as error:
            raise StartError(f"{path}: {error}") from None
    raise StartError(f'{path} has no servers. It needs {{"mcpServers": {{"NAME": {{"command": ...}}}}}}.')


def url_name(title: str) -> str:
    """A name is part of a URL, so one such as "My Server" or "io.github/x" is served as My-Server or io.github-x."""
    return re.sub(r"[^\w.@-]+", "-", title).strip("-.")


def checked_headers(given: dict[str, str], variables: Variables) -> dict[str, str]:
    headers = {key: variables.expand(value).strip() for key, value in given.items()}
    for key, value in headers.items():
        if not is_header(key, value):
            raise ValueError(f'The header "{key}" has a character that HTTP does not allow')
    return headers


def _spec(title: str, entry: Entry, path: Path) -> ServerSpec:
    variables = Variables(path)
    expand = variables.expand
    name = url_name(title)
    if not name:
        raise ValueError("Its name needs a letter or a digit")
    env = variables.read_file(expand(entry.env_file)) if entry.env_file else {}
    env |= {key: expand(value) for key, value in entry.env.items() if value is not None}
    url = expand(entry.url).strip() if entry.url else None
    if url is not None and not re.match(r"https?://[^/]", url, re.IGNORECASE):
        raise ValueError('Its "url" must start with http:// or https://')
    python = expand(entry.python) if entry.python else None
    return ServerSpec(
        name,
        python=python,
        command=(os.path.expanduser(expand(entry.command)), *map(expand, entry.args)) if entry.command else (),
        url=url,
        env=env,
        headers=checked_headers(entry.headers, variables),
        cwd=str(variables.folder(expand(entry.cwd))) if entry.cwd else None,
        sse=entry.type == "sse",
        isolation=entry.isolation or ("stateless" if python == BUILTIN else "session"),
        max_instances=entry.max_instances,
        start_timeout_seconds=entry.start_timeout_seconds,
        default=entry.default,
    )


def _conflicts(specs: list[ServerSpec]) -> list[str]:
    names = [spec.name for spec in specs]
    problems = [f'Two servers would be served as "{name}". Rename one' for name in set(names) if names.count(name) > 1]
    if len(defaults := [spec.name for spec in specs if spec.default]) > 1:
        problems.append(f'Only one server may be the "default", but {" and ".join(defaults)} are')
    return problems
