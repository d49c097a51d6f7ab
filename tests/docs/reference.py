"""Writes docs/configuration.md from the settings."""

from pathlib import Path

from moorage.config.settings import MIB, Settings
from tests.support.host import ROOT

PAGE = ROOT / "docs/configuration.md"
INTRODUCTION = """\
# Configuration

A setting comes from its flag, then the environment, then `.env` in the current folder, then its default. All are \
checked at start. An empty variable counts as unset, and a list is separated by commas. `MOORAGE_ENV_FILE` names \
another file than `.env`; on stdio none is read. \
An edit of the config file reads it again for `${VAR}`, and a reload also for a Python server's environment. \
A changed setting needs a restart.

The standard `OTEL_*` variables are in [Observability](observability.md), those of the containers in \
[the stack](stack.md), and the built-in server's own in [its page](builtin.md). [Hosting](hosting.md#config-files) \
describes the config file.

This page is generated from `service/moorage/config/settings.py`.

| Variable | Default | Meaning |
|---|---|---|
"""


def shown(name, default):
    if name == "state_dir":
        return "`$XDG_STATE_HOME/moorage`, or `~/.local/state/moorage`"
    if isinstance(default, tuple):
        default = ",".join(default)
    if default in (None, ""):
        return ""
    if name.endswith("_bytes"):
        return f"`{default}` ({default // MIB} MiB)"
    return f"`{default if isinstance(default, Path) else str(default).lower()}`"


def page():
    rows = [
        f"| `{Settings.variable(name)}` | {shown(name, field.default)} | {field.description} |\n"
        for name, field in Settings.model_fields.items()
    ]
    return INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page())
