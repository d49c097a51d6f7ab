"""Examines a stdio server. It runs as the host's children do, so nothing of it outlives the examination."""

import asyncio
import contextlib
import os
import re
import time

from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.doctor import protocol
from moorage.doctor.findings import Finding, duration, failed, not_made, passed, warning
from moorage.doctor.replies import Reply, explain
from moorage.doctor.talk import Duplex
from moorage.doctor.visit import Visit
from moorage.doctor.web import answer_in
from moorage.protocol import wire
from moorage.protocol.errors import HostError
from moorage.protocol.lines import Lines, Oversized
from moorage.protocol.wire import Json
from moorage.servers.channels import reaper
from moorage.servers.channels.base import CannotStart
from moorage.servers.channels.child import Child, describe_exit
from moorage.servers.channels.http import decoded

CHECKS = ("start", "stdout", "framing", "handshake", "tools", "latency", "ids", "call", "exit")
SLOW_START_SECONDS = 5
EXIT_SECONDS = 5
KEPT_BYTES = 65536

_ONE_A_LINE = "Write each message as one line of JSON, then a newline, and flush. MCP has no Content-Length header."


class _Watched(Child):
    """The host forgives a child much that other clients do not, so this keeps what it would pass over."""

    def __init__(self, command: tuple[str, ...]) -> None:
        settings = Settings.model_construct()
        super().__init__(ServerSpec("server", command=command, env=dict(os.environ)), settings)
        self.messages = 0
        self.noisy_lines = 0
        self.noise = bytearray()
        self._seen = Lines(settings.max_result_bytes)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.watch(data)
        super().pipe_data_received(fd, data)

    def watch(self, data: bytes) -> None:
        for line in self._seen.feed(data):
            value = None if isinstance(line, Oversized) else decoded(line)
            if isinstance(value, dict) and "jsonrpc" in value:
                self.messages += 1
            else:
                self.add_noise(line)

    def add_noise(self, line: bytes | Oversized) -> None:
        self.noisy_lines += 1
        if len(self.noise) < KEPT_BYTES:
            self.noise += (line.head if isinstance(line, Oversized) else line[:KEPT_BYTES]) + b"\n"

    def unfinished_line(self) -> bytes:
        (line,) = self._seen.feed(b"\n")
        return line.head if isinstance(line, Oversized) else line

    async def hang_up(self, visit: Visit) -> Finding:
        """Closes its stdin, which is how a client asks it to end."""
        assert self._process and self._stdin
        self.close()
        self._stdin.close()
        started, seconds = time.perf_counter(), min(EXIT_SECONDS, visit.options.timeout)
        with contextlib.suppress(TimeoutError):
            async with visit.waiting("the server to exit", seconds):
                await self._exited.wait()
                took = duration(time.perf_counter() - started)
                await self._read_out.wait()
        if (status := self._process.get_returncode()) is None or not self._exited.is_set():
            fix = "Exit at the end of input. Otherwise every client that goes away leaves a copy running."
            return failed(f"It still ran {seconds:g} s after its stdin was closed.", "server", fix)
        evidence = f"It {describe_exit(status)}, {took} after its stdin was closed."
        if status:
            return failed(evidence + self.last_words(visit), "server", "Treat the end of input as a normal end.")
        if reaper.kill_group(self._process.get_pid(), 0):
            return warning(f"{evidence} Processes that it started ran on.", "server", "End them before exiting.")
        return passed(evidence)

    def last_words(self, visit: Visit) -> str:
        lines = [visit.quote(self.chatter.text(line)) for line in list(self.chatter.last)[-3:]]
        return f" Its stderr ends: {', '.join(lines)}." if lines else ""


class _Pipe(Duplex):
    def __init__(self, visit: Visit, child: _Watched) -> None:
        super().__init__(visit)
        self._child = child

    async def deliver(self, message: Json, *, fresh: bool = False) -> None:
        self._child.send(message)

    def fail_request(self, request_id: int, failure: HostError) -> None:
        self.receive(wire.error_reply(request_id, {"code": failure.code, "message": str(failure)}))

    async def carry(self) -> None:
        try:
            self.ended(f"It {await self._child.run(self)}.")
        except CannotStart as error:
            self.ended(str(error))


async def examine(visit: Visit, command: tuple[str, ...]) -> None:
    child = _Watched(command)
    pipe = _Pipe(visit, child)
    carrying = asyncio.create_task(pipe.carry())
    try:
        opening = await pipe.initialize()
        if opening.answer:
            await _converse(pipe, opening)
            if pipe.ending is None:
                visit.note("exit", await child.hang_up(visit))
            else:
                evidence = f"{pipe.ending} Its stdin was still open.{child.last_words(visit)}"
                visit.note("exit", failed(evidence, "server", "Keep reading stdin until it ends."))
        ending = pipe.ending
    finally:
        child.close()
        await carrying
        await child.clean_up()
    # Only now, since a program's own buffer may hold its prints until it exits.
    if _judge_output(visit, child) or opening.answer:
        visit.note("start", _start(visit, child, opening, ending))


async def _converse(pipe: _Pipe, opening: Reply) -> None:
    visit = pipe.visit
    if pipe.version:
        await pipe.confirm()
    else:
        await pipe.discover()
    if visit.note("handshake", protocol.handshake(pipe) if pipe.version else explain(visit, "initialize", opening)):
        await protocol.exercise(pipe)


def _start(visit: Visit, child: _Watched, opening: Reply, ending: str | None) -> Finding:
    if opening.answer:
        visit.timings["start"] = opening.seconds
        evidence = f"Its first answer came after {duration(opening.seconds)}."
        fix = "Clients may give up first. Install it instead of using npx or uvx, and put off slow work until a call."
        return warning(evidence, "server", fix) if opening.seconds > SLOW_START_SECONDS else passed(evidence)
    if ending:
        return failed(ending + child.last_words(visit), "server", "Run the command by hand, and mend what it reports.")
    fix = "Check that it serves stdio and not HTTP, and that it flushes stdout. If it is only slow, raise --timeout."
    evidence = f"It runs, but gave no answer to initialize in {visit.options.timeout:g} s.{child.last_words(visit)}"
    return failed(evidence, "server", fix)


def _judge_output(visit: Visit, child: _Watched) -> bool:
    """Returns whether the framing is sound."""
    if (rest := child.unfinished_line()) and not answer_in(decoded(rest)):
        child.add_noise(rest)
    noise, problem = bytes(child.noise), None
    if re.search(rb"(?im)^content-length: *\d+\r?\n\r?\n", noise):
        problem = "It writes Content-Length headers, as a language server does."
    elif re.search(rb'(?m)^\s*"jsonrpc"\s*:', noise):
        problem = "It spreads a message over several lines."
    elif answer_in(decoded(rest)):
        problem = "It ends a message without a newline, so clients keep waiting."
    if problem:
        return visit.note("framing", failed(problem, "server", _ONE_A_LINE))
    silent = not_made("It wrote no message.")
    visit.note("framing", passed(f"{child.messages} messages, each on one line.") if child.messages else silent)
    if child.noisy_lines:
        first = visit.quote(child.chatter.text(noise.strip().partition(b"\n")[0]))
        fix = "Only MCP may go to stdout. Log to stderr: `print(..., file=sys.stderr)`, or `console.error(...)`."
        evidence = f"Lines on stdout that are not MCP: {child.noisy_lines}. The first is {first}."
        visit.note("stdout", failed(evidence, "server", fix))
    else:
        visit.note("stdout", passed("It wrote nothing but MCP.") if child.messages else silent)
    return True
