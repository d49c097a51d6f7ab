"""A process's signals and its exit, where hosted code may fork and start threads."""

import asyncio
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)

EXIT_SECONDS = 2


def handle_signals(handler: Callable[[int], object], *numbers: int) -> None:
    """For this process alone. A fork shares the loop's wake-up socket, so a signal to it would be taken for ours."""

    def forget() -> None:
        signal.set_wakeup_fd(-1)
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)

    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, handler, number)
    os.register_at_fork(
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, numbers),
        after_in_parent=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers),
        after_in_child=forget,
    )


def _port_of(descriptor: int) -> int | None:
    try:
        found = socket.socket(fileno=descriptor)
    except OSError:
        return None
    port: int | None = found.getsockname()[1] if found.family in (socket.AF_INET, socket.AF_INET6) else None
    found.detach()
    return port


def contain_forks(port: int) -> None:
    """A fork by `multiprocessing` inherits our sockets, and would keep them open after we had closed them or died."""
    import multiprocessing.util

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    def in_fork(_: object) -> None:
        timeout = socket.getdefaulttimeout()
        socket.setdefaulttimeout(None)  # With one, a look at a socket would make it non-blocking in the parent too.
        with open(os.devnull) as nothing:
            for descriptor in map(int, os.listdir("/dev/fd")):
                if _port_of(descriptor) == port:
                    os.dup2(nothing.fileno(), descriptor, inheritable=False)  # Its number stays taken.
        socket.setdefaulttimeout(timeout)
        threading.Thread(target=exit_with_parent, daemon=True).start()

    multiprocessing.util.register_after_fork(contain_forks, in_fork)


def exit_soon(status: int) -> None:
    """Nothing can interrupt a thread of hosted code, and both the loop and Python would wait for it."""

    def give_up() -> None:
        log.warning("Exiting, though a thread or an exit handler is still running after %ds", EXIT_SECONDS)
        os._exit(status)

    timer = threading.Timer(EXIT_SECONDS, give_up)
    timer.daemon = True
    timer.start()
