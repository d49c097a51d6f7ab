"""The built-in server: read-only search and analysis of the code in WORK_DIR."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from moorage.builtin.app import server

__all__ = ["server"]


def __getattr__(name: str) -> object:
    # Parser processes import this package too, and the SDK would cost each a second and 60 MB.
    if name == "server":
        from moorage.builtin.app import server

        return server
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
