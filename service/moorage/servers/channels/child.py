"""A stdio server, run as a child in a process group of its own."""

import asyncio
import fcntl
import functools
import itertools
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import termios
import time
from typing import cast

from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.protocol import wire
from moorage.protocol.errors import HostError, failed
from moorage.protocol.lines import EDGE_BYTES, Lines, Oversized, id_at_edges
from moorage.protocol.wire import Json
from moorage.servers.channels import listings, reaper
from moorage.servers.channels.base import CannotStart, Channel, Receiver
from moorage.servers.channels.chatter import LINE_CHARACTERS

log = logging.getLogger(__name__)

# What a program needs in order to run and to download itself. Anything else of ours could be a secret.
INHERITED = re.compile(
    r"HOME|LOGNAME|PATH|SHELL|TERM|USER|LANG|LC_\w+|TZ|TMPDIR|XDG_(CACHE|CONFIG|DATA)_HOME"
    r"|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|REQUESTS_CA_BUNDLE|(?i:(HTTPS?|NO)_PROXY|NPM_CONFIG_(CACHE|UPDATE_NOTIFIER))"
    r"|UV_(CACHE_DIR|TOOL_DIR|TOOL_BIN_DIR|PYTHON_INSTALL_DIR|LINK_MODE)"
)
GRACE_SECONDS = 2  # After its input is closed, and again after TERM.
_OPENING = re.compile(rb'\{"')
MAX_OPENINGS = 8
_SAID_BY_SERVERS = re.compile(
    r"notifications/(progress|message|(tools|prompts|resources)/\w+)|(sampling|elicitation)/\w+|roots/list"
)


@functools.cache
def _reaper() -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-I", "-S", reaper.__file__]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, bufsize=0, start_new_session=True
    )


def _tell_reaper(group: int) -> None:
    pipe = _reaper().stdin
    assert pipe
    try:
        pipe.write(b"%d\n" % group)
    except OSError:
        log.warning("The process that ends children after a crash has gone")


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {known.value: known.name for known in signal.Signals}  # Real-time signals have none.
    return f"was killed by signal {names.get(-status, -status)}"


def _messages_in(data: bytes) -> list[Json]:
    try:
        value = listings.decode(data)
    except (ValueError, RecursionError):
        return []
    if type(value) is dict:
        return [value] if "jsonrpc" in value else []
    return [message for message in wire.objects(value) if "jsonrpc" in message]


def _messages_behind_noise(line: bytes) -> list[Json]:
    """A server that prints without a line ending leaves its noise in front of the next message.

    One that prints what it receives looks the same, so what only a client would say is left as noise.
    """
    for opening in itertools.islice(_OPENING.finditer(line, 1), MAX_OPENINGS):
        for message in _messages_in(line[opening.start() :]):
            return [message] if "method" not in message or _SAID_BY_SERVERS.fullmatch(str(message["method"])) else []
    return []


def locate(spec: ServerSpec) -> tuple[str, dict[str, str]]:
    """The program to run, and its environment. Raises CannotStart."""
    environment = {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)} | spec.env
    if spec.cwd and not os.path.isdir(spec.cwd):
        raise CannotStart(f"Its working directory {spec.cwd} does not exist.")
    name = spec.command[0]
    program = shutil.which(os.path.join(spec.cwd or "", name) if os.sep in name else name, path=environment.get("PATH"))
    if program is None:
        advice = 'Put its arguments in "args".' if " " in name else "Check its name and PATH, or give its full path."
        raise CannotStart(f"The command {name!r} was not found, or is not executable. {advice}")
    return os.path.abspath(program), environment


class Child(Channel, asyncio.SubprocessProtocol):
    def __init__(self, spec: ServerSpec, settings: Settings) -> None:
        super().__init__(spec)
        self._spec = spec
        self._limit = settings.max_result_bytes
        self._stdout = Lines(self._limit)
        self._stderr = Lines(8 * LINE_CHARACTERS)
        self._process: asyncio.SubprocessTransport | None = None
        self._stdin: asyncio.WriteTransport | None = None
        self._loop = asyncio.get_running_loop()
        self._unwritten: list[bytes] = []
        self._unwritten_bytes = 0
        self._open_pipes = {1, 2}
        self._ending = asyncio.Event()
        self._exited = asyncio.Event()
        self._read_out = asyncio.Event()
        self._closing = False

    async def run(self, receiver: Receiver) -> str:
        self._receiver = receiver
        if self._closing:
            return "was stopped"
        process = await self._spawn()
        await self._ending.wait()
        if self._closing:
            return "was stopped"
        # Its exit and the end of its output are noticed separately, in either order.
        await _within(0.5, self._exited)
        reaper.kill_group(process.get_pid())
        status = process.get_returncode()
        await _within(0.5, self._read_out)
        ending = "closed its stdin or stdout" if status is None else describe_exit(status)
        last_words = " | ".join(map(self.chatter.text, self.chatter.last)) or "none"
        self.chatter.log(logging.ERROR, "It %s. Its last lines on stderr: %s", ending, last_words)
        return ending

    async def _spawn(self) -> asyncio.SubprocessTransport:
        spec = self._spec
        program, environment = locate(spec)
        _reaper()
        try:
            process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self, program, *spec.command[1:],
                env=environment, cwd=spec.cwd, start_new_session=True,
            )  # fmt: skip
        except (OSError, ValueError) as error:
            raise CannotStart(f"The command {spec.command[0]!r} could not be run: {error}.") from None
        self._process, self.group = process, process.get_pid()
        _tell_reaper(process.get_pid())
        self._stdin = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
        self._write()
        return process

    def send(self, message: Json) -> None:
        """The messages of one turn of the loop go as one write, since waking the child is most of a write's cost."""
        if not self._unwritten:
            self._loop.call_soon(self._write)
        self._unwritten += (line := wire.encode(message)), b"\n"
        self._unwritten_bytes += len(line)

    def _write(self) -> None:
        if self._stdin and self._unwritten:
            lines, self._unwritten, self._unwritten_bytes = self._unwritten, [], 0
            if not self._stdin.is_closing():
                self._stdin.writelines(lines)

    def backlog(self) -> int:
        return self._unwritten_bytes + (self._stdin.get_write_buffer_size() if self._stdin else 0)

    def has_unread_input(self) -> bool:
        if self.backlog() or self._stdin is None:
            return True
        # asyncio gives a child a pipe, and uvloop a socket.
        pipe, socket = self._stdin.get_extra_info("pipe"), self._stdin.get_extra_info("socket")
        try:
            return any(fcntl.ioctl(pipe or socket, termios.FIONREAD if pipe else termios.TIOCOUTQ, bytes(4)))
        except (OSError, ValueError, TypeError):  # It has been closed, or this system cannot tell.
            return False

    def close(self) -> None:
        self._closing = True
        self._ending.set()

    async def clean_up(self) -> None:
        if self._process is None or self._stdin is None:
            return
        group = self._process.get_pid()
        try:
            self._write()
            self._stdin.close()
            await _within(GRACE_SECONDS, self._exited)
            deadline = time.monotonic() + GRACE_SECONDS
            alive = reaper.kill_group(group, signal.SIGTERM)
            while alive and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
                alive = reaper.kill_group(group, 0)
        finally:
            reaper.kill_group(group)
            _tell_reaper(group)
        await _within(GRACE_SECONDS, self._exited)
        if self._stdin.get_write_buffer_size():
            self._stdin.abort()
        self._process.close()
        self._process = self._stdin = None

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        flooded = False
        for line in (self._stdout if fd == 1 else self._stderr).feed(data):
            if fd == 2:
                text = line.head if isinstance(line, Oversized) else line
                if text.strip():
                    self.chatter.last.append(text)
                    flooded = not self.chatter.note(text, logging.INFO, "%s")
            elif isinstance(line, Oversized):
                self.chatter.log(logging.WARNING, "Skipped a stdout line of more than MOORAGE_MAX_RESULT_BYTES")
                self._fail_request_in(line.head, line.tail, wire.result_too_large(self._limit))
            elif not self._deliver(line):
                flooded = not self.chatter.note(line, logging.WARNING, "Skipped a stdout line that is not MCP: %s")
        if flooded:
            self._pause(fd, len(data) / 4e6)

    def _deliver(self, line: bytes) -> bool:
        messages = (_messages_in(line) if line.startswith((b"{", b"[")) else []) or _messages_behind_noise(line)
        for message in messages:
            self._receiver.receive(message)
        if not messages and line.startswith(b'{"'):
            head, tail = line[:EDGE_BYTES], line[-EDGE_BYTES:]
            if b'"jsonrpc"' in head + tail and b'"method"' not in head + tail:
                problem = f'Server "{self._spec.name}" sent an answer that cannot be read as JSON. Its log shows it.'
                self._fail_request_in(head, tail, failed(502, problem))
        return bool(messages)

    def _fail_request_in(self, head: bytes, tail: bytes, failure: HostError) -> None:
        """The call would otherwise wait for its timeout, since no other answer will come."""
        if type(request_id := id_at_edges(head, tail)) is int:
            self._receiver.fail_request(request_id, failure)

    def _pause(self, fd: int, seconds: float) -> None:
        """Keeps a flood from taking the worker's time."""
        pipe = cast(asyncio.ReadTransport, self._process.get_pipe_transport(fd)) if self._process else None
        if pipe and not pipe.is_closing():
            pipe.pause_reading()
            asyncio.get_running_loop().call_later(seconds, lambda: None if pipe.is_closing() else pipe.resume_reading())

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 2:
            self.pipe_data_received(fd, b"\n")  # Its last words may have no line ending.
        else:
            self._ending.set()
        self._open_pipes.discard(fd)
        if not self._open_pipes:
            self._read_out.set()

    def process_exited(self) -> None:
        self._exited.set()
        self._ending.set()


async def _within(seconds: float, event: asyncio.Event) -> None:
    try:
        async with asyncio.timeout(seconds):
            await event.wait()
    except TimeoutError:
        pass
