"""Arithmetic on a node's metrics: sums of series, their differences, and quantiles."""

from collections.abc import Iterable
from typing import Self

import msgspec

from moorage.protocol.errors import REQUEST_CANCELLED
from moorage.telemetry import metrics
from moorage.telemetry.snapshots import Values

Histogram = list[float]  # As in `Metric.series`.

_HANDSHAKES = ("initialize", "server/discover")


def added(rows: Iterable[Histogram]) -> Histogram:
    return [sum(column) for column in zip([0.0] * (len(metrics.SECONDS) + 2), *rows, strict=True)]


def count(histogram: Histogram) -> int:
    return int(sum(histogram[:-1]))


def quantile(share: float, histogram: Histogram) -> float | None:
    """As Prometheus estimates it, so that the console and the dashboards agree."""
    rank, lower = share * count(histogram), 0.0
    if not rank:
        return None
    for upper, within in zip(metrics.SECONDS, histogram, strict=False):
        if rank <= within:
            return lower + (upper - lower) * rank / within
        rank, lower = rank - within, upper
    return lower


def quantiles(histogram: Histogram) -> dict[str, float | None]:
    return {f"p{percent}": quantile(percent / 100, histogram) for percent in (50, 95, 99)}


def is_failure(error: str) -> bool:
    return error not in ("", str(REQUEST_CANCELLED))


def total(values: Values, metric: metrics.Metric, **wanted: str) -> int:
    """The sum of a counter's or gauge's series that have these labels."""
    places = {metric.labels.index(label): value for label, value in wanted.items()}
    series = values.get(metric.name, {}).items()
    return int(sum(row[0] for key, row in series if all(key[place] == value for place, value in places.items())))


class Tally(msgspec.Struct, array_like=True):
    """The three signals, added up from the node's start until `time`."""

    time: float
    connects: Histogram
    calls: Histogram
    counters: dict[str, int]

    @classmethod
    def of(cls, values: Values, time: float) -> Self:
        series = values.get(metrics.call_duration.name, {}).items()
        calls = [(error, row) for (_, _, method, _, error), row in series if method not in _HANDSHAKES]
        counters = {"errors": sum(count(row) for error, row in calls if is_failure(error))}
        for way in ("in", "out"):
            counters[f"messages_{way}"] = total(values, metrics.messages, direction=way)
            counters[f"bytes_{way}"] = total(values, metrics.message_bytes, direction=way)
        connects = added(values.get(metrics.connect_duration.name, {}).values())
        return cls(time, connects, added(row for _, row in calls), counters)

    def since(self, earlier: Self, seconds: float) -> dict[str, object]:
        """What happened in between, with counts as rates a minute over `seconds`."""
        connects = [now - then for now, then in zip(self.connects, earlier.connects, strict=True)]
        calls = [now - then for now, then in zip(self.calls, earlier.calls, strict=True)]
        counts = {name: number - earlier.counters[name] for name, number in self.counters.items()}
        counts |= {"connects": count(connects), "calls": count(calls)}
        rates = {name: number * 60 / seconds for name, number in counts.items()}
        return {"time": self.time, "connect": quantiles(connects), "latency": quantiles(calls), "per_minute": rates}
