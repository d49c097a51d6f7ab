"""Each caller's share of a worker, so that a noisy one cannot starve the rest."""

import math
import time

from moorage.config.settings import Settings
from moorage.protocol.errors import busy


class Quota:
    """How many of something each caller has open."""

    def __init__(self, settings: Settings, what: str) -> None:
        self._limit: int = getattr(settings, f"max_caller_{what}")
        self._problem = f"You have {self._limit} {what} open. End one, or raise MOORAGE_MAX_CALLER_{what.upper()}."
        self._open: dict[str, int] = {}

    def is_full(self, caller: str) -> bool:
        return self._open.get(caller, 0) >= self._limit

    def take(self, caller: str) -> None:
        count = self._open.get(caller, 0)
        if count >= self._limit:
            raise busy(self._problem, status=429)
        self._open[caller] = count + 1

    def give_back(self, caller: str) -> None:
        if count := self._open.pop(caller) - 1:
            self._open[caller] = count


class Rates:
    """A token bucket for each caller, which holds one second's worth.

    Each worker decides by itself, and they tell each other what was spent in the background. A caller who got
    ahead in between is then in debt, so the rate holds over any few seconds.
    """

    def __init__(self, settings: Settings) -> None:
        self._rate = settings.max_caller_rate
        self._slack = max(self._rate - 1, 0) / self._rate  # How long a bucket with one token takes to fill.
        self._full_at: dict[str, float] = {}
        self._unreported: dict[str, int] = {}

    def spend(self, caller: str, count: int, now: float) -> None:
        full_at = self._full_at.get(caller, now)
        if full_at < now:
            full_at = now
        elif (wait := full_at - now - self._slack) > 0:
            problem = (
                f"You send more than {self._rate:g} requests a second. Slow down, or raise MOORAGE_MAX_CALLER_RATE."
            )
            raise busy(problem, status=429, retry_after=math.ceil(wait))
        self._full_at[caller] = full_at + count / self._rate
        self._unreported[caller] = self._unreported.get(caller, 0) + count

    def spent_elsewhere(self, counts: dict[str, int]) -> None:
        now = time.monotonic()
        for caller, count in counts.items():
            self._full_at[caller] = max(self._full_at.get(caller, now), now) + count / self._rate

    def report(self) -> dict[str, int]:
        """What has been spent here since the last report."""
        now = time.monotonic()
        self._full_at = {caller: full_at for caller, full_at in self._full_at.items() if full_at > now}
        spent, self._unreported = self._unreported, {}
        return spent
