"""A resumed reader gets exactly the events after its last one or none, and what is kept stays within the budget."""

import time

from hypothesis import given
from hypothesis import strategies as st

from moorage.config.settings import Settings
from moorage.core.replay import Replay
from moorage.core.streams import Stream
from moorage.protocol.call import Outlet
from moorage.protocol.session import Session
from tests.support.values import seeded

BUDGET = 8000
ACTIONS = st.sampled_from(["send", "send", "send", "read", "read", "cut", "resume", "resume", "end"])


class Followed:
    """A stream, with what it was sent and what its client has read."""

    def __init__(self, replay, session="session"):
        self.stream = Stream(limit=10**9, calls=1)
        replay.register(self.stream, session)
        self.reader = self.stream.attach()
        self.sent, self.read = [], []

    def act(self, action, number, replay):
        stream, event = self.stream, b"%d:" % len(self.sent) + b"x" * number
        if action == "send" and not stream.closed:
            assert stream.send(event)
            self.sent.append(event)
        elif action == "end" and not stream.closed:
            stream.end(None, event)
            self.sent.append(event)
        elif action == "cut":
            stream.detach(self.reader)
        elif action == "resume" and stream.id in replay.streams:
            last_seen = max(0, len(self.read) - number % 4)
            if stream.rewind(last_seen):
                self.reader, self.read = stream.attach(), self.read[:last_seen]
            else:
                assert last_seen < len(self.read), "A reader that missed nothing can always resume"
        elif action == "read" and stream.reader:
            self.read += stream.take()
            assert self.read == self.sent and stream.position == len(self.sent)


@seeded
@given(st.lists(st.tuples(st.integers(0, 2), ACTIONS, st.integers(0, 3000)), min_size=30, max_size=60))
def test_streams_resume_without_gap_or_repeat_within_the_budget(steps):
    settings = Settings.model_construct(replay_bytes=BUDGET)
    replay = Replay(settings)
    followed = [Followed(replay) for _ in range(3)]
    for which, action, number in steps:
        followed[which].act(action, number, replay)
        streams = replay.streams.values()
        abandoned = sum(stream.unsent_bytes for stream in streams if stream.closed and not stream.reader)
        assert sum(stream.kept_bytes for stream in streams) + abandoned <= BUDGET
    for one in followed:
        one.act("end", 0, replay)
        one.act("cut", 0, replay)
    replay.sweep(time.monotonic() + settings.replay_seconds + 1)
    assert (replay.bytes, replay.streams) == (0, {})


def test_streams_that_were_delivered_keep_to_a_quarter_and_push_out_no_missed_result():
    replay = Replay(Settings.model_construct(replay_bytes=BUDGET))
    missed = Followed(replay)
    for action in ("cut", "end"):
        missed.act(action, 100, replay)
    for _ in range(100):
        latest = Followed(replay)
        for action in ("end", "read", "cut"):
            latest.act(action, 100, replay)
    assert replay.streams.keys() == {missed.stream.id, latest.stream.id} and replay.bytes < BUDGET / 2


def test_the_streams_of_a_session_go_with_it_unless_it_was_only_handed_over():
    replay = Replay(Settings.model_construct())
    closed, moved = (Session(name, Outlet(), server="s", front="sessions", caller="c") for name in "ab")
    followed = [Followed(replay, session) for session in (closed, closed, moved)]
    for one in followed:
        one.act("cut", 0, replay)
        one.act("end", 1000, replay)
    before, closed.ended, moved.ended, moved.handed_over = replay.bytes, True, True, True
    replay.session_ended(closed)
    replay.session_ended(moved)
    assert (list(replay.streams), replay.bytes) == ([followed[2].stream.id], before / 3)


def test_a_stream_cannot_be_resumed_from_an_event_that_it_never_sent():
    one = Followed(replay := Replay(Settings.model_construct()))
    one.act("send", 1, replay)
    one.act("read", 0, replay)
    assert (one.stream.rewind(2), one.stream.rewind(0)) == (False, True)
