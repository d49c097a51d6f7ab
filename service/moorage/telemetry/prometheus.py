"""Metrics in Prometheus's text format, under the names that its OpenTelemetry translation gives them."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from moorage.telemetry.metrics import ALL, Metric
from moorage.telemetry.snapshots import Values

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"


def name_of(metric: Metric) -> str:
    unit = {"s": "_seconds", "By": "_bytes"}.get(metric.unit, "")
    return metric.name.replace(".", "_") + unit + ("_total" if metric.kind == "counter" else "")


class _Collector(Collector):
    def __init__(self, values: Values) -> None:
        self._values = values

    def collect(self) -> Iterator[Family]:
        for metric in ALL.values():
            name, labels = name_of(metric), [label.replace(".", "_") for label in metric.labels]
            series = self._values.get(metric.name, {})
            if metric.kind == "histogram":
                histogram = HistogramMetricFamily(name, metric.about, labels=labels)
                bounds = [*(str(float(bound)) for bound in metric.bounds), "+Inf"]
                for key, row in series.items():
                    histogram.add_metric(key, list(zip(bounds, accumulate(row[:-1]), strict=True)), row[-1])
                yield histogram
            else:
                kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
                family = kind(name, metric.about, labels=labels)
                for key, row in series.items():
                    family.add_metric(key, row[0])
                yield family


def render(values: Values) -> bytes:
    return generate_latest(_Collector(values))
