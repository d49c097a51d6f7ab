"""Ids that we mint. Routing never relies on a client's."""

import itertools
import os
import re
import secrets

_numbers = itertools.count(1)
worker = ""
secret = secrets.token_bytes(32)  # Seals what clients hand back to us. Workers replace it with the one they share.
_OURS = re.compile(r"([0-9a-f]{10})[-.]")


def _name_this_process() -> None:
    global worker
    worker = secrets.token_hex(5)


_name_this_process()
os.register_at_fork(after_in_child=_name_this_process)


def mint() -> str:
    """Unique among all workers, but not secret."""
    return f"{worker}-{next(_numbers)}"


def mint_unguessable() -> str:
    return f"{worker}-{secrets.token_hex(16)}"


def worker_of(minted: object) -> str:
    """The worker that an id of ours names, or "" for anything else."""
    match = _OURS.match(minted) if isinstance(minted, str) else None
    return match[1] if match else ""


def is_ours(minted: str) -> bool:
    return len(minted) <= 64 and minted.isascii() and bool(worker_of(minted))
