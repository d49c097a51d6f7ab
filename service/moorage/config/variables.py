"""`${...}` in a config file, in the forms that Claude Code, Cursor and VS Code use."""

import os
import re
from pathlib import Path

from dotenv import dotenv_values

from moorage.config import env_file

# A default may hold braces of its own, as in ${A:-${B}}.
_REFERENCE = re.compile(r"\$\{(?:(env|input):)?([\w./-]+?)(?::-((?:\{[^{}]*\}|[^}])*+))?\}")


class Variables:
    def __init__(self, config: Path) -> None:
        # Editors keep the file in a folder of their own, inside the project that it describes.
        folder = config.parent
        self._project = folder.parent if folder.name in (".vscode", ".cursor") else folder
        self._environment = {**os.environ, **env_file.as_now()}
        self._of_editors = {
            "workspaceFolder": str(self._project),
            "workspaceFolderBasename": self._project.name,
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def expand(self, text: str) -> str:
        return _REFERENCE.sub(self._value, text)

    def _value(self, match: re.Match[str]) -> str:
        kind, name, default = match.groups()
        if kind == "input":
            name = re.sub(r"\W", "_", name).upper()  # An editor would prompt for it. We have nobody to ask.
        value = (None if kind else self._of_editors.get(name)) or self._environment.get(name)
        if default is not None:
            return value or self.expand(default)
        if value is None:
            raise ValueError(f"The variable {name} is not set. Set it, or give a default: ${{{name}:-value}}")
        return value

    def folder(self, path: str) -> Path:
        return self._project / os.path.expanduser(path)

    def read_file(self, path: str) -> dict[str, str]:
        with self.folder(path).open(encoding="utf-8-sig") as stream:
            return {name: value for name, value in dotenv_values(stream=stream).items() if value is not None}
