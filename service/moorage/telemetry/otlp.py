"""Export over OTLP, as the standard OTEL_* variables ask. It runs in the SDK's threads, away from callers."""

import time
from typing import Any

from opentelemetry import metrics as metrics_api
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import MeterProvider, export
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from moorage import __version__
from moorage.protocol import ids
from moorage.telemetry.metrics import ALL, Metric
from moorage.telemetry.snapshots import own_values

_CUMULATIVE = export.AggregationTemporality.CUMULATIVE


def resource() -> Resource:
    ours = Resource({"service.name": "moorage", "service.version": __version__, "service.instance.id": ids.worker})
    configured = Resource.create()
    unnamed = str(configured.attributes["service.name"]).startswith("unknown_service")
    named = Resource({} if unnamed else {"service.name": configured.attributes["service.name"]})
    return configured.merge(ours).merge(named)


def _numbers(metric: Metric) -> metrics_api.CallbackT:
    def observe(options: metrics_api.CallbackOptions) -> list[metrics_api.Observation]:
        series = list(metric.series.items())
        return [metrics_api.Observation(row[0], _attributes(metric, key)) for key, row in series]

    return observe


def _attributes(metric: Metric, key: tuple[str, ...]) -> dict[str, str]:
    return {label: value for label, value in zip(metric.labels, key, strict=True) if value}


class _Exporter(OTLPMetricExporter):
    """The SDK has observable counters and gauges, but no observable histogram, so ours are added here."""

    _began = time.time_ns()

    def export(self, metrics_data: export.MetricsData, timeout_millis: float | None = 10_000, **kwargs: Any) -> Any:
        values, first = own_values(), metrics_data.resource_metrics[0]
        histograms = [self._histogram(m, values[m.name]) for m in ALL.values() if m.kind == "histogram" and m.series]
        # In one scope with the rest: of two equal scopes, the encoder keeps only the last.
        numbers = [metric for scope in first.scope_metrics for metric in scope.metrics]
        ours = export.ScopeMetrics(InstrumentationScope("moorage", __version__), numbers + histograms, "")
        whole = export.ResourceMetrics(first.resource, [ours], first.schema_url)
        return super().export(export.MetricsData([whole]), timeout_millis, **kwargs)

    def _histogram(self, metric: Metric, series: dict[tuple[str, ...], list[float]]) -> Any:
        unknown: Any = None
        points = [
            export.HistogramDataPoint(
                _attributes(metric, key), self._began, time.time_ns(), int(sum(row[:-1])), row[-1],
                [int(count) for count in row[:-1]], metric.bounds, unknown, unknown,
            )
            for key, row in series.items()
        ]  # fmt: skip
        return export.Metric(metric.name, metric.about, metric.unit, export.Histogram(points, _CUMULATIVE))


def export_metrics() -> MeterProvider:
    reader = export.PeriodicExportingMetricReader(_Exporter())
    provider = MeterProvider([reader], resource(), shutdown_on_exit=False)
    meter = provider.get_meter("moorage", __version__)
    for metric in ALL.values():
        if metric.kind != "histogram":
            create = meter.create_observable_counter if metric.kind == "counter" else meter.create_observable_gauge
            create(metric.name, [_numbers(metric)], metric.unit, metric.about)
    return provider
