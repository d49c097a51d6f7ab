"""Imports the object that `module:attr` or `path/to/file.py:attr` names."""

import importlib
import importlib.machinery
import importlib.util
import operator
import os
import re
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

from moorage import logs
from moorage.protocol.errors import StartError

# What mcp 1.x code runs into under 2.x: removed modules and names, and the low-level server's decorators.
_OLD_SDK = re.compile(r"No module named 'mcp\.|cannot import name .* from 'mcp\b|'Server' object has no attribute")
_NEEDS_ITS_OWN_LOOP = re.compile(r"from a running event loop|another loop is running|event loop is already running")
_START_FOLDER = os.getcwd()  # A server may change it.


def load(reference: str, directory: str | None = None) -> object:
    """`directory` is where modules and files are looked for first; by default, the one that we started in."""
    source, _, attribute = reference.rpartition(":")
    if not source or not attribute:
        raise StartError(f"{reference!r} does not name a server object. Give module:attr or path/to/file.py:attr.")
    base = Path(directory or _START_FOLDER)
    is_file = source.endswith(".py") or os.sep in source
    if is_file and not (base / source).is_file():
        raise StartError(f"There is no file {base / source}.")
    try:
        with _as_if_alone(source):
            module = _import_file(base / source) if is_file else _import_module(source, base)
        with suppress(AttributeError):
            return operator.attrgetter(attribute)(module)
    except (Exception, SystemExit) as error:
        raise StartError(_why_not_imported(source, is_file, error)) from None
    found = [name for name, value in vars(module).items() if type(value).__name__ in ("MCPServer", "Server", "FastMCP")]
    hint = f" Did you mean {source}:{found[0]}?" if found else ""
    raise StartError(f"{source} has no attribute {attribute!r}.{hint}")


@contextmanager
def _as_if_alone(source: str) -> Iterator[None]:
    """The code does not see our arguments, and cannot keep our signals, which uvicorn too would take back."""
    arguments, sys.argv = sys.argv, [source]
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    try:
        yield
    finally:
        sys.argv = arguments
        for number, handler in handlers.items():
            if callable(handler) and signal.getsignal(number) != handler:
                signal.signal(number, handler)
        logs.revive()


def _import_module(name: str, base: Path) -> ModuleType:
    # The built-in server is started inside other people's repositories, whose files must never be imported.
    if (top := name.partition(".")[0]) != "moorage":
        meant, taken = importlib.machinery.PathFinder.find_spec(top, [str(base)]), sys.modules.get(top)
        if taken and meant and meant.origin and not _is_from(taken, Path(meant.origin)):
            # Importing by name would give another server's module, or one of ours.
            if meant.submodule_search_locations is not None:
                raise ImportError(f"another package named {top} is already loaded. Rename it, or run it as a command")
            return _import_file(Path(meant.origin))
        sys.path.insert(0, str(base))
    return importlib.import_module(name)


def _is_from(module: ModuleType, path: Path) -> bool:
    return Path(getattr(module, "__file__", None) or "").resolve() == path.resolve()


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    sys.path.insert(0, str(path.parent))  # As `python file.py` does, so that it finds its neighbours.
    name = path.stem
    while name in sys.modules:
        if _is_from(sys.modules[name], path):
            return sys.modules[name]
        name += "_"  # Two servers may both be called server.py.
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python source file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _why_not_imported(source: str, is_file: bool, error: BaseException) -> str:
    if _OLD_SDK.search(str(error)):
        command = f"python {source}" if is_file else f"python {source.replace('.', os.sep)}.py"
        return (
            f"{source} is written for mcp 1.x, and Moorage runs mcp 2.x in process. Run it as a child instead, "
            f"with the Python that has its dependencies: moorage serve -- {command}"
        )
    if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
        return f"There is no module {source!r} here. Run from its folder, install it, or give path/to/file.py:attr."
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    where = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
    hint = ""
    if "Already running asyncio" in str(error):
        hint = ' Put its `run()` under `if __name__ == "__main__":`.'
    elif _NEEDS_ITS_OWN_LOOP.search(str(error)):
        hint = " It is imported inside an event loop. Await that in its lifespan, or run the server as a command."
    return f"Importing {source} failed{where} with {type(error).__name__}: {error}.{hint}"
