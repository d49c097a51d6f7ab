"""Ids that we mint. Routing never relies on a client's."""

import itertools
import os
import secrets

_numbers = itertools.count(1)
worker = ""


def _name_this_process() -> None:
    global worker
    worker = secrets.token_hex(5)


_name_this_process()
os.register_at_fork(after_in_child=_name_this_process)


def mint() -> str:
    """Unique among all workers, but not secret."""
    return f"{worker}-{next(_numbers)}"
