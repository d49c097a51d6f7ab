"""API keys. Only their hashes are stored; a key has 256 random bits, so a fast hash is enough."""

import fcntl
import hashlib
import logging
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import msgspec

from moorage.config.settings import Settings
from moorage.protocol.call import LOCAL
from moorage.protocol.errors import StartError

log = logging.getLogger(__name__)

FORMAT = 1
NAME = r"[A-Za-z0-9][\w.@-]{0,63}"


class Key(msgspec.Struct):
    sha256: str
    created: str


class KeyFile(msgspec.Struct):
    format: int
    keys: dict[str, Key]


def digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


class Keys:
    """The keys in the state directory and in MOORAGE_KEYS."""

    def __init__(self, settings: Settings) -> None:
        self._path = settings.state_dir / "keys.json"
        self._off = settings.auth == "off"
        self.from_environment: dict[str, str] = {}
        for number, entry in enumerate(settings.keys, 1):
            if not (match := re.fullmatch(f"({NAME}):([0-9a-fA-F]{{64}})", entry, re.ASCII)):
                # The entry is left out of the message: the usual mistake is to put the key itself there.
                advice = "`moorage keys list --hashes` prints the value to use."
                raise StartError(f"Entry {number} of MOORAGE_KEYS is not `name:sha256`. {advice}")
            self.from_environment[match[2].lower()] = match[1]
        self.required = False
        self.callers: dict[str, str] = {}
        self._unreadable = False
        self._load()

    def caller_of(self, key: bytes) -> str | None:
        return self.callers.get(digest(key))

    def refresh(self) -> None:
        """Takes up what `moorage keys` has changed. A damaged file leaves the keys as they were."""
        try:
            self._load()
            self._unreadable = False
        except StartError as error:
            if not self._unreadable:
                log.error("%s The keys that were read before stay in force.", error)
            self._unreadable = True

    def _load(self) -> None:
        stored = self.stored()
        callers = {key.sha256: name for name, key in (stored or {}).items()} | self.from_environment
        if callers != self.callers:  # Others watch for a new object.
            self.callers = callers
        # The file outlives its last key, so revoking that one locks everyone out rather than letting everyone in.
        self.required = not self._off and (self.required or stored is not None or bool(self.callers))

    def stored(self) -> dict[str, Key] | None:
        try:
            content = msgspec.json.decode(self._path.read_text("utf-8-sig"), type=KeyFile)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError) as error:
            raise StartError(f"Cannot read the keys in {self._path}: {error}. Fix or restore the file.") from None
        if content.format != FORMAT:
            raise StartError(f"{self._path} has format {content.format}, from a later Moorage. Upgrade this one.")
        return content.keys

    def add(self, name: str) -> str:
        if not re.fullmatch(NAME, name, re.ASCII) or name == LOCAL:
            raise StartError(f"A key's name is up to 64 letters, digits and `_.@-`, and is not `{LOCAL}`.")
        key = f"moor_{secrets.token_urlsafe(32)}"
        with self._editing() as keys:
            if name in keys:
                raise StartError(f"There is already a key named {name}. Revoke it first, or choose another name.")
            keys[name] = Key(digest(key.encode()), datetime.now(UTC).isoformat(timespec="seconds"))
        return key

    def revoke(self, name: str) -> None:
        with self._editing() as keys:
            if keys.pop(name, None) is None:
                if name in self.from_environment.values():
                    raise StartError(f"The key {name} comes from MOORAGE_KEYS. Remove it there, and restart.")
                raise StartError(f"There is no key named {name}. `moorage keys list` shows the names.")

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Key]]:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                keys = self.stored() or {}
                yield keys
                draft = self._path.with_suffix(".new")
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                    file.write(msgspec.json.format(msgspec.json.encode(KeyFile(FORMAT, keys))) + b"\n")
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self._path)
        except OSError as error:
            raise StartError(f"Cannot write {self._path}: {error.strerror}. Check MOORAGE_STATE_DIR.") from None
