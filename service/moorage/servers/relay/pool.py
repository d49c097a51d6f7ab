"""The instances of one relayed server: who gets which, how many there may be, and what follows a crash."""

import asyncio
import contextlib
import math
import time
from collections.abc import Hashable
from dataclasses import dataclass

from moorage.config.settings import Settings
from moorage.config.targets import ServerSpec
from moorage.protocol import wire
from moorage.protocol.call import Call, Collector
from moorage.protocol.errors import METHOD_NOT_FOUND, HostError, StartError, busy
from moorage.protocol.session import Session
from moorage.protocol.wire import Json
from moorage.servers.base import Server
from moorage.servers.channels.base import CannotStart, Channel
from moorage.servers.channels.child import Child, locate
from moorage.servers.relay.dialect import Exclusive
from moorage.servers.relay.doubts import Doubts
from moorage.servers.relay.eras import UNSUPPORTED_VERSION
from moorage.servers.relay.instance import Instance
from moorage.servers.relay.new_server import NewServer
from moorage.servers.relay.old_server import OldServer
from moorage.servers.relay.probe import probe
from moorage.servers.relay.room import caller_of, idle_for, last_used, surplus_of_greediest
from moorage.servers.relay.shared import Shared, Wishes
from moorage.telemetry import metrics

EVERYBODY = ("everybody",)
WAITS_FOR_RESTART_SECONDS = 2  # A call waits out a back-off this short, and is refused during a longer one.
HEALTHY_SECONDS = 30
WARM_SECONDS = 0.1  # A handshake that takes longer had to wait for the start.
MAX_PROBED_CALLERS = 3
NO_DISCOVERY = (
    "This server keeps state for each client, so open a session with `initialize`. To serve it to 2026-07-28 "
    "clients that negotiate, set its isolation to `caller`."
)


@dataclass
class Backoff:
    failures: int = 0
    until: float = 0

    def fail(self, lifetime: float = 0) -> None:
        self.failures = 1 if lifetime > HEALTHY_SECONDS else self.failures + 1
        self.until = time.monotonic() + min(0.25 * 2 ** min(self.failures - 1, 10), 30)

    @property
    def remaining(self) -> float:
        return max(0, self.until - time.monotonic())


class Pool(Server):
    """Instances are kept under a key: a session, a caller's name, or EVERYBODY."""

    def __init__(self, spec: ServerSpec, settings: Settings, *, leased: bool) -> None:
        super().__init__(spec, settings)
        self._remote = None
        if spec.url:
            from moorage.servers.channels.http import Remote

            self._remote = Remote(spec, settings)
        self._cap = spec.max_instances or (settings.max_sessions if spec.url else settings.max_instances)
        self._one_for_all = self.keeps_sessions
        self._modern: bool | None = None  # Unknown until a probe has succeeded, and again after a failed start.
        self._instances: dict[Hashable, Instance] = {}
        self._keys: dict[Instance, Hashable] = {}
        self._living: set[Instance] = set()
        self._spare: Instance | None = None
        self._keeps_spare = False
        self._members: dict[Session, Wishes] = {}
        self._starts = Backoff()
        self._spares = Backoff()
        self._crashes: dict[Hashable, Backoff] = {}
        self._last_crash: str | None = None
        self._doubts = Doubts(self._era_changed)
        self._needs_probe = asyncio.Event()
        self._prober: asyncio.Task[None] | None = None
        self._running = False
        self._standing_by = leased and spec.isolation == "shared"  # Another worker may have the one instance.
        if self._standing_by:
            self._stand_by()

    def _stand_by(self) -> None:
        """It cannot be tried while another worker runs it, but a deploy should not pass with its command missing."""
        if problem := self.why_hopeless():
            self.now_failed(problem, fatal=True)
        else:
            self.now_ready()

    def why_hopeless(self) -> str | None:
        try:
            if self.spec.command:
                locate(self.spec)
        except CannotStart as error:
            return str(error)
        return None

    def occupy(self) -> None:
        if self._standing_by:
            self._standing_by, self.state = False, "starting"
            self.settled.clear()
        if self._running and self._prober is None:
            self._prober = self.spawn(self._probe_when_needed())

    async def vacate(self, caller: str | None) -> None:
        if caller is None and self.spec.isolation == "shared":
            self._standing_by, self._modern, self._spare = True, None, None
            self._stop_probing()
            self._stand_by()
            leaving = list(self._living)
        else:
            leaving = [self._instances[caller]] if caller in self._instances else []
        for instance in leaving:
            instance.end()
        await asyncio.gather(*(instance.life for instance in leaving), return_exceptions=True)

    def _stop_probing(self) -> None:
        if self._prober:
            self._prober.cancel()
            self._prober = None

    async def run(self) -> None:
        self._running = True
        if not self._standing_by:
            self.occupy()
        try:
            await self.stopping.wait()
        finally:
            self._running = False
            self.stop()
            self._stop_probing()
            for instance in list(self._living):
                instance.end()
            if self.tasks:
                await asyncio.wait(self.tasks)
            if self._remote:
                await self._remote.close()

    async def _probe_when_needed(self) -> None:
        while True:
            await asyncio.sleep(self._starts.remaining)
            self._needs_probe.clear()
            await self._probe_as_anybody()
            await self._needs_probe.wait()

    async def _probe_as_anybody(self) -> None:
        """A server may refuse to start without credentials, and those may be only its callers' own."""
        problems = []
        for caller in (None, *list(self.spec.credentials)[:MAX_PROBED_CALLERS]):
            if (problem := await self._probe(caller, discover=True)) is None:
                return
            problems.append(problem)
        self._start_failed(*problems[0])

    async def _probe(self, caller: str | None, *, discover: bool) -> tuple[str, bool] | None:
        """Returns the problem, if there is one, and whether it is fatal."""
        instance = self._launch(caller=caller)
        try:
            finding = await probe(instance, discover=discover, always_shake_hands=self._remote is not None)
        except StartError as error:
            problem = instance.problem or str(error)
            died = instance.ended and not instance.fatal and time.monotonic() - instance.born < self.start_timeout
            instance.end()
            if discover and died:
                return await self._probe(caller, discover=False)  # Some old servers exit on what they do not know.
            return problem, instance.fatal
        instance.handshake_done()
        metrics.start_duration.observe((self.name,), time.monotonic() - instance.born)
        self._keeps_spare = caller is None and self.settings.transport == "http" and not self._remote
        # A server of both eras keeps to the one that it was first spoken to in, and sessions should get theirs.
        locked = finding.modern and self.spec.isolation == "session"
        if finding.untouched and not (locked or instance.ended or caller or self._spare):
            self._spare = instance
        else:
            instance.end()
            if self._one_for_all:
                await asyncio.wait([instance.life])
        self._modern = finding.modern
        if not self._one_for_all:  # That is ready once its one instance has shaken hands.
            self.now_ready()
        self._replenish()
        return None

    def _start_failed(self, problem: str, fatal: bool) -> None:
        metrics.instance_crashes.add((self.name,))
        self._modern = None
        self._starts.fail()
        self._needs_probe.set()
        self.now_failed(problem, fatal=fatal)

    def _channel(self, caller: str | None) -> Channel:
        if self._remote is None:
            return Child(self.spec.for_caller(caller), self.settings)
        from moorage.servers.channels.remote import RemoteChannel

        return RemoteChannel(self._remote, self.spec.for_caller(caller))

    def _launch(self, delay: float = 0, caller: str | None = None) -> Instance:
        metrics.instance_starts.add((self.name,))
        instance = Instance(self, self._channel(caller), self._ended, delay)
        self._living.add(instance)
        instance.life.add_done_callback(lambda _: self._living.discard(instance))
        return instance

    def _replenish(self) -> None:
        if self._modern is None or self.stopping.is_set():
            return
        if self._one_for_all:
            if EVERYBODY not in self._instances:
                with contextlib.suppress(HostError):
                    self._create(EVERYBODY)
        elif self._keeps_spare and not self._spare and not self._spares.remaining and self._has_room():
            self._spare = self._launch()

    def _has_room(self) -> bool:
        return len(self._instances) < self._cap and len(self._living) < 2 * self._cap + 1  # Some may be stopping.

    def start(self, call: Call) -> None:
        session = None if call.modern else call.session
        if self._one_for_all:
            key: Hashable = EVERYBODY
        else:
            key = session if session and self.spec.isolation == "session" else call.caller
        instance = self._instances.get(key)
        if call.id is None:
            if instance and instance.dialect and instance.channel.backlog() <= self.settings.max_backlog_bytes:
                instance.dialect.start(call)
            return
        if call.method == "server/discover" and self._modern is False and self.spec.isolation == "session":
            raise HostError(404 if call.modern else 200, NO_DISCOVERY, code=METHOD_NOT_FOUND)
        instance = instance or self._create(key)
        instance.check_backlog()
        assert instance.dialect
        instance.dialect.start(call)

    def _create(self, key: Hashable) -> Instance:
        if self._modern is None:
            raise self.unavailable(math.ceil(self._starts.remaining) or 1)
        caller = caller_of(key)
        is_personal = caller in self.spec.credentials
        backoff = self._crashes.get(caller if self.spec.credentials else key)
        delay = backoff.remaining if backoff else 0
        if delay > WAITS_FOR_RESTART_SECONDS:
            problem = f'Server "{self.name}" keeps crashing, and restarts in {delay:.0f}s. {self._last_crash}'
            raise busy(problem, retry_after=math.ceil(delay))
        if self._spare and not delay and not is_personal:
            instance, self._spare, self._spares = self._spare, None, Backoff()
        else:
            self._make_room(caller)
            instance = self._launch(delay, caller)
        self._instances[key], self._keys[instance] = instance, key
        instance.channel.on_turned_away = lambda: self._doubt_era(instance, caller)
        if isinstance(key, Session):
            Exclusive(instance, self._established, key, lambda call, error: self._translates(instance, call, error))
        else:
            members = self._members if self._one_for_all else {}
            (NewServer if self._modern else OldServer)(instance, self._established, members)
        return instance

    def _translates(self, instance: Instance, call: Call, error: Json) -> bool:
        if not self._modern and error.get("code") != UNSUPPORTED_VERSION:
            return False
        NewServer(instance, self._established, {}).start(call)  # The server speaks only 2026-07-28.
        return True

    def _doubt_era(self, instance: Instance, caller: str | None) -> None:
        is_expected = self._modern and isinstance(instance.dialect, Exclusive) and not instance.established
        if not is_expected and not instance.ended:
            self._doubts.check(instance, lambda: self._launch(caller=caller))

    def _era_changed(self, instance: Instance, modern: bool) -> None:
        if self._modern not in (None, modern):
            self.log.warning('Server "%s" now speaks the other era of the protocol', self.name)
            self._modern = modern
        if isinstance(instance.dialect, NewServer) != modern:
            self._retire(instance, "its server now speaks the other era of the protocol")
            self._replenish()

    def _make_room(self, caller: str | None) -> None:
        if self._spare and len(self._instances) + 1 >= self._cap:
            spare, self._spare = self._spare, None
            spare.end()
        if len(self._instances) >= self._cap and (idle := idle_for(self._instances, self.settings.reclaim_seconds)):
            self._retire(min(idle, key=last_used), "it was idle and its instance was needed")
        if len(self._instances) >= self._cap and (surplus := surplus_of_greediest(self._instances, self._cap, caller)):
            self._retire(min(surplus, key=last_used), "its caller held most of the server's instances")
        if not self._has_room():
            advice = "Close a session, retry later, or raise maxInstances (MOORAGE_MAX_INSTANCES)."
            raise busy(f'Server "{self.name}" is at its limit of {self._cap} instances. {advice}', retry_after=5)

    def _retire(self, instance: Instance, why: str) -> None:
        for session in instance.dialect.sessions() if instance.dialect and not self._one_for_all else ():
            session.lose(why)
        instance.end()

    def _established(self, instance: Instance) -> None:
        self._starts.failures = 0
        if (now := time.monotonic()) - instance.wanted > WARM_SECONDS:
            metrics.start_duration.observe((self.name,), now - instance.born)
        if self._modern is not None:
            self.now_ready()
        # Starting a process takes the loop for a moment, so the client's first calls go before the next spare.
        asyncio.get_running_loop().call_later(0.05, self._replenish)

    def _ended(self, instance: Instance) -> None:
        if instance is self._spare:
            self._spare_ended(instance)
        key = self._keys.pop(instance, None)
        self._instances.pop(key, None)
        if not self._one_for_all and instance.dialect:
            # State is never reset silently: the client is told that its session has gone.
            for session in instance.dialect.sessions():
                session.lose(f"its instance ended. {instance.problem or ''}".strip())
        if instance.problem is None or key is None:
            return
        is_personal = bool(self.spec.credentials) and caller_of(key) is not None
        if not instance.established and not is_personal:  # A bad or missing token must not shut the others out.
            if self._modern is not None:
                self._start_failed(instance.problem, instance.fatal and not self._instances)
            return
        self._last_crash = instance.problem
        metrics.instance_crashes.add((self.name,))
        if not isinstance(key, Session) or not instance.established:
            self._crashes.setdefault(caller_of(key) or key, Backoff()).fail(time.monotonic() - instance.born)
        if self._one_for_all:
            self.now_failed(instance.problem)
            self._replenish()

    def _spare_ended(self, spare: Instance) -> None:
        """Nobody wanted it yet, and it may only have lacked a lock or a port that a session's instance holds."""
        self._spare = None
        if spare.problem:
            self._last_crash = spare.problem
            metrics.instance_crashes.add((self.name,))
            self._spares.fail(time.monotonic() - spare.born)
            self.log.warning('The spare of server "%s" ended, and another follows later. %s', self.name, spare.problem)

    def release(self, session: Session) -> None:
        if own := self._instances.get(session):
            own.end()
        shared = self._instances.get(EVERYBODY if self._one_for_all else session.caller)
        if shared and isinstance(shared.dialect, Shared):
            shared.dialect.release(session)
        self._members.pop(session, None)

    def adopt(self, session: Session) -> None:
        self._members[session] = Wishes()
        if (instance := self._instances.get(EVERYBODY)) and instance.dialect:
            message = wire.request(0, "initialize", session.handshake)
            version = session.version or ""
            instance.dialect.start(
                Call(message, Collector(), server=self.name, front=session.front, version=version, session=session)
            )

    def sweep(self, now: float) -> None:
        if not self._one_for_all:
            for instance in idle_for(self._instances, self.settings.session_idle_seconds):
                self._retire(instance, "it was idle for MOORAGE_SESSION_IDLE_SECONDS")
        self._crashes = {key: backoff for key, backoff in self._crashes.items() if now - backoff.until < 600}
        self._replenish()

    def instance_count(self) -> int:
        return len(self._instances)

    def callers_with_instances(self) -> list[str]:
        return [key for key in self._instances if isinstance(key, str)]

    def process_groups(self) -> list[int]:
        return [group for instance in self._living if (group := instance.channel.group)]

    def status(self) -> Json:
        if self._standing_by:
            return super().status() | {"instances": "on another worker"}
        return super().status() | {"instances": len(self._instances), "lastCrash": self._last_crash}
