"""The standard OTEL_* variables, as far as they say whether to export."""

import os

from moorage.protocol.errors import StartError


def is_disabled() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"


def exports(signal: str) -> bool:
    """`signal` is TRACES or METRICS."""

    def variable(name: str) -> str:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")

    exporter = os.environ.get(f"OTEL_{signal}_EXPORTER", "").lower()
    if is_disabled() or exporter == "none":
        return False
    wanted = bool(variable("ENDPOINT")) or exporter == "otlp"
    if wanted and (variable("PROTOCOL") not in ("", "http/protobuf") or exporter not in ("", "otlp")):
        raise StartError(
            f"OTEL_{signal}_EXPORTER must be otlp or none, and OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf. "
            "A collector's port for that is usually 4318."
        )
    return wanted
