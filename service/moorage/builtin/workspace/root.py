"""Confines every path to WORK_DIR.

Inside the server a path is relative to the root, has no links in it, and is "" for the root itself.
"""

import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from typing import BinaryIO

from moorage.builtin.errors import Refusal, shorten
from moorage.builtin.workspace.secrecy import Secrets

_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFIFO: "pipe", stat.S_IFSOCK: "socket"}
# O_PATH passes through a folder that may be entered but not listed. Only Linux has it.
_FOLDER_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def kind_of(status: os.stat_result) -> str:
    return _KINDS.get(stat.S_IFMT(status.st_mode), "device")


def secret_refusal(path: str, reason: str) -> Refusal:
    return Refusal(f"{shorten(path)} is withheld as a secret: {reason}. Ask the user for what you need from it.")


@dataclass(frozen=True)
class Root:
    prefix: str
    """The real path of WORK_DIR, ending in a slash."""
    secrets: Secrets

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Root":
        named = environment.get("WORK_DIR") or "."
        prefix = _real(named).rstrip("/") + "/"
        if not os.path.isdir(prefix):
            raise NotADirectoryError(f"WORK_DIR is {named!r}, which is not a folder. Set it to the code to serve.")
        state_home = environment.get("XDG_STATE_HOME") or "~/.local/state"
        settings = (environment.get(name) for name in ("MOORAGE_STATE_DIR", "MOORAGE_CONFIG", "MOORAGE_ENV_FILE"))
        own = [_real(path) for path in (*settings, f"{state_home}/moorage") if path]
        if prefix[:-1] in own:
            raise ValueError(f"WORK_DIR is {named!r}, which is Moorage's state folder. Set it to the code to serve.")
        # Some clients start their servers in /, and /proc holds this process's environment.
        inside = [path.removeprefix(prefix) for path in (*own, "/proc", "/sys", "/dev") if path.startswith(prefix)]
        allow, deny = environment.get("WORK_DIR_ALLOW", ""), environment.get("WORK_DIR_DENY", "")
        return cls(prefix, Secrets.of(inside, allow, deny))

    def resolve(self, given: str) -> tuple[str, os.stat_result]:
        """The path that a caller's path leads to, and its status."""
        shown = shorten(given)
        if "\0" in given:
            raise Refusal("The path holds a NUL character. Remove it.")
        asked = os.path.join(self.prefix, given)
        real = os.path.realpath(asked)
        # These two checks come first, so that a refusal never tells whether such a file exists.
        if not f"{real}/".startswith(self.prefix):
            raise Refusal(f"{shown} leads outside the workspace. Use a path inside it, such as one from search_files.")
        path = real[len(self.prefix) :]
        spelled = os.path.normpath(asked)
        for name in {path, spelled.removeprefix(self.prefix) if spelled.startswith(self.prefix) else path}:
            if reason := self.secrets.of_path(name):
                raise secret_refusal(given, reason)
        try:
            status = os.lstat(real) if os.path.realpath(real) == real else None
        except (FileNotFoundError, NotADirectoryError):
            raise Refusal(
                f"{shown} does not exist. Paths are relative to the workspace; search_files finds a file by name."
            ) from None
        except OSError as error:
            raise Refusal(f"{shown} cannot be reached: {error.strerror}. Choose another path.") from None
        # realpath gives up at a loop, and leaves the links after it as they are.
        if status is None or stat.S_ISLNK(status.st_mode):
            raise Refusal(f"{shown} goes through a loop of symbolic links. Choose another path.")
        return path, status

    def folder(self, given: str) -> str:
        path, status = self.resolve(given)
        if (kind := kind_of(status)) != "directory":
            raise Refusal(f"{shorten(given)} is a {kind}, not a directory. Give the folder that holds it.")
        return path

    def file(self, given: str) -> str:
        path, status = self.resolve(given)
        _require_file(shorten(given), status)
        return path

    def open(self, path: str) -> BinaryIO:
        """Opens a resolved path one name at a time, so that a link swapped in since then is not followed."""
        *folders, name = path.split("/")
        try:
            parent = os.open(self.prefix, _FOLDER_FLAGS)
            try:
                for folder in folders:
                    above, parent = parent, os.open(folder, _FOLDER_FLAGS, dir_fd=parent)
                    os.close(above)
                # Without O_NONBLOCK, opening a pipe waits for a writer.
                descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            finally:
                os.close(parent)
        except OSError as error:
            raise Refusal(f"{path} cannot be opened: {error.strerror}. Check that the server may read it.") from None
        try:
            _require_file(path, os.fstat(descriptor))
        except Refusal:
            os.close(descriptor)
            raise
        return open(descriptor, "rb", buffering=0)


def _require_file(shown: str, status: os.stat_result) -> None:
    if (kind := kind_of(status)) != "file":
        raise Refusal(f"{shown} is a {kind}, not a regular file. Use search_files to list files, or file_stats.")


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))
