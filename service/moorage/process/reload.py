"""`serve --reload`: starts the whole service again whenever its code changes."""

import os
import shlex
import sys
from pathlib import Path

import watchfiles

from moorage.config.source import Source

CHILD_MARK = "_MOORAGE_RELOADING"


def run(source: Source) -> None:
    """Outlives a service that fails to start, so that saving the fix is enough."""
    folders = {Path.cwd()}
    for spec in source.read():
        words = [(spec.python or "").rpartition(":")[0], *spec.command[1:]]
        folders |= {path.parent.resolve() for word in words if os.path.isfile(path := Path(spec.cwd or "", word))}
    os.environ[CHILD_MARK] = "1"
    watchfiles.run_process(
        *folders,
        # -P keeps the current folder, which may be anybody's repository, off the import path.
        target=shlex.join([sys.executable, "-P", "-m", "moorage", *sys.argv[1:]]),
        target_type="command",
        watch_filter=watchfiles.PythonFilter(extra_extensions=(".js", ".mjs", ".ts")),
        ignore_permission_denied=True,
    )
