"""`.env`, which fills the gaps in the environment."""

import os
import re

from moorage.protocol.errors import StartError

_SETTING = re.compile(r"(MOORAGE_|OTEL_|WORK_DIR).*|MCP_TRANSPORT|MCP_LOG_LEVEL|PORT")

Values = dict[str, str | None]

_path: str | None = None  # Absolute, since a hosted server may change the current folder.
_filled: set[str] = set()


def _read(path: str) -> Values:
    """Without the variables that the real environment has."""
    from dotenv import dotenv_values  # Not paid for at each start of `moorage stdio`.

    try:
        values = dotenv_values(path, encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise StartError(f"Cannot read {path}: {error}. It must be UTF-8 text.") from None
    return {name: values.get(name) for name in values.keys() | _filled if name in _filled or not os.environ.get(name)}


def load() -> None:
    global _path
    named = os.environ.get("MOORAGE_ENV_FILE")
    if named and not os.path.exists(named):
        raise StartError(f"MOORAGE_ENV_FILE names {named}, which does not exist.")
    _path = os.path.abspath(named or ".env")
    if not _filled:  # A pipe can be read only once.
        fill(_read(_path))


def unload() -> None:
    global _path
    _path = None
    fill(dict.fromkeys(_filled))


def fill(values: Values) -> None:
    for name, value in values.items():
        if value is not None:
            os.environ[name] = value
            _filled.add(name)
        elif name in _filled:
            os.environ.pop(name, None)


def as_now() -> Values:
    """The servers' variables as the file has them now. Settings stay as they were at the start."""
    values = _read(_path) if _path and os.path.isfile(_path) else {}
    return {name: value for name, value in values.items() if not _SETTING.fullmatch(name)}
