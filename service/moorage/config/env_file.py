"""`.env`, which fills the gaps in the environment."""

import functools
import os
import re

from moorage.protocol.errors import StartError

_SETTING = re.compile(r"(MOORAGE_|OTEL_|WORK_DIR).*|MCP_TRANSPORT|MCP_LOG_LEVEL|PORT")

_filled: set[str] = set()
_absolute = functools.cache(os.path.abspath)  # A hosted server may change the current folder.


def load(*, again: bool = False) -> None:
    """With `again`, the servers' variables follow the file, and the settings stay as they were at the start."""
    from dotenv import dotenv_values  # Not paid for at each start of `moorage stdio`.

    named = os.environ.get("MOORAGE_ENV_FILE")
    path = _absolute(named or ".env")
    if named and not os.path.exists(path):
        raise StartError(f"MOORAGE_ENV_FILE names {named}, which does not exist.")
    try:
        values = dotenv_values(path, encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise StartError(f"Cannot read {path}: {error}. It must be UTF-8 text.") from None
    for name in values.keys() | _filled:
        if (again and _SETTING.fullmatch(name)) or (os.environ.get(name) and name not in _filled):
            continue
        if (value := values.get(name)) is not None:
            os.environ[name] = value
            _filled.add(name)
        elif name in _filled:
            os.environ.pop(name, None)
