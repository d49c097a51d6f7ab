"""Settings: flags, then the environment, then defaults."""

import difflib
import os
import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BeforeValidator,
    Field,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from moorage.protocol.errors import StartError

SCOPE_NAME = r"[!#-\[\]-~]+"  # RFC 6749, which keeps it safe inside a header.
MIB = 1024 * 1024
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
AbsolutePath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)).absolute())]
Lowered = BeforeValidator(lambda value: value.lower())
Commas = BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value)
Words = Annotated[tuple[str, ...], NoDecode, Commas]
Network = IPv4Network | IPv6Network
Networks = Annotated[
    tuple[Annotated[Network, BeforeValidator(lambda text: ip_network(text, strict=False))], ...], NoDecode, Commas
]


def _default_state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "moorage")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MOORAGE_", env_ignore_empty=True, frozen=True, str_strip_whitespace=True
    )

    transport: Annotated[Literal["stdio", "http"], Lowered] = Field(
        "stdio", validation_alias="MCP_TRANSPORT", description="What `moorage` with no command does: `stdio` or `http`."
    )
    host: str = Field("127.0.0.1", description="The address to listen on. Any but loopback needs auth.")
    port: int = Field(3000, ge=1, le=65535, validation_alias="PORT", description="The port to listen on.")
    workers: PositiveInt = Field(1, description="Worker processes.")
    # Listed here for the reference. The built-in server reads the variable itself.
    work_dir: AbsolutePath = Field(
        Path(), validation_alias="WORK_DIR", description="The folder that the built-in server reads."
    )
    config: AbsolutePath | None = Field(None, description="An `mcpServers` file, as with `--config`.")
    state_dir: AbsolutePath = Field(default_factory=_default_state_dir, description="Where keys and sessions are kept.")
    store_url: SecretStr | None = Field(
        None, description="Valkey or Redis, to serve from several machines: `valkeys://:PASSWORD@HOST:6379/0`."
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error", "critical"], Lowered] = Field(
        "info", validation_alias="MCP_LOG_LEVEL", description="`debug`, `info`, `warning`, `error` or `critical`."
    )
    log_format: Annotated[Literal["auto", "json", "text"], Lowered] = Field(
        "auto", description="`json`, `text`, or `auto` for text on a terminal and JSON elsewhere."
    )

    public_url: AnyHttpUrl | None = Field(
        None, description="The address that clients use, with any path prefix. Other host names are refused."
    )
    auth: Annotated[Literal["auto", "off"], Lowered] = Field(
        "auto", description="`auto` asks for a key once one exists. `off` asks for none, even beyond loopback."
    )
    keys: Words = Field((), description="More keys, as `name:sha256` entries separated by commas.")
    operators: Words = Field(
        ("operator",), description="Who may see `/metrics` and `/console`: keys' names, `sub:SUBJECT` or `scope:SCOPE`."
    )
    oauth_issuer: str | None = Field(None, description="An OIDC provider whose JWTs are accepted.")
    oauth_audience: Words = Field((), description="The `aud` that tokens must have. By default, the endpoint's URL.")
    oauth_scopes: Words = Field((), description="Scopes that every token must have.")
    oauth_jwks_url: str | None = Field(None, description="The provider's keys, if its metadata does not name them.")
    allowed_origins: Words = Field((), description="Origins whose web pages may call us (CORS).")
    allowed_ips: Networks = Field((), description="If set, the only networks that may call, as CIDRs.")
    trusted_proxies: Networks = Field((), description="Proxies whose `X-Forwarded-For` is believed, as CIDRs.")
    secret: Annotated[SecretStr, Field(min_length=32)] | None = Field(
        None, description="Seals `requestState` where there is no store to agree on a secret, as in serverless."
    )

    audit: bool = Field(True, description="Log one line for each call.")
    log_payloads: bool = Field(False, description="At `debug`, log whole messages, secrets in them included.")
    traces_per_second: Seconds = Field(10, description="The most requests that a worker traces, on average.")

    heartbeat_seconds: Seconds = Field(15, description="How long a stream may be quiet before a comment is sent.")
    call_timeout_seconds: Seconds = Field(300, description="The longest a call may take. nginx follows it.")
    drain_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = Field(
        None, description="How long calls may go on after TERM. By default, the call timeout."
    )
    session_idle_seconds: Seconds = Field(
        1800, description="A session or instance with no call and no open stream ends after this."
    )
    reclaim_seconds: Seconds = Field(
        300, description="At a cap, a session or instance that has been idle this long gives way to a new one."
    )
    start_timeout_seconds: Seconds = Field(120, description="How long a server may take to start.")
    replay_seconds: Seconds = Field(300, description="How long a finished stream can be resumed.")
    upload_seconds: Seconds = Field(60, description="How long a request's body may take to arrive.")

    max_json_depth: int = Field(200, ge=8, le=200, description="How deeply a client's message may nest.")
    max_body_bytes: PositiveInt = Field(10 * MIB, description="The largest message from a client. nginx follows it.")
    max_result_bytes: PositiveInt = Field(64 * MIB, description="The largest message from a server.")
    max_backlog_bytes: PositiveInt = Field(32 * MIB, description="Unread bytes held for one client stream or child.")
    replay_bytes: PositiveInt = Field(64 * MIB, description="Bytes that a worker keeps for resumed streams.")
    max_sessions: PositiveInt = Field(30_000, description="Open sessions in a worker.")
    max_calls: PositiveInt = Field(4096, description="Calls in flight to one server, in a worker.")
    max_streams: PositiveInt = Field(30_000, description="Open `subscriptions/listen` streams in a worker.")
    max_instances: PositiveInt = Field(32, description="Processes of one `command` server, in a worker.")
    max_caller_calls: PositiveInt = Field(2048, description="One caller's calls in flight, in a worker.")
    max_caller_sessions: PositiveInt = Field(15_000, description="One caller's sessions, in a worker.")
    max_caller_streams: PositiveInt = Field(15_000, description="One caller's open streams, in a worker.")
    max_caller_rate: Seconds = Field(50_000, description="One caller's requests a second, over all workers.")

    @field_validator("oauth_issuer", "oauth_jwks_url")
    @classmethod
    def _is_safe_to_fetch(cls, url: str | None) -> str | None:
        if url and not re.match(r"https://[^/]|http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(/|$)", url):
            raise ValueError("give an https:// URL")
        return url

    @field_validator("allowed_origins")
    @classmethod
    def _are_origins(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[a-zA-Z][\w+.-]*://[\w.\[\]:-]+/?", origin) for origin in origins):
            raise ValueError("list each origin in full and without a path, such as https://app.example.com")
        return origins

    @field_validator("oauth_scopes")
    @classmethod
    def _are_scopes(cls, scopes: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(SCOPE_NAME, scope) for scope in scopes):
            raise ValueError("a scope is printable ASCII without quotes or backslashes")
        return scopes

    @field_validator("public_url")
    @classmethod
    def _is_only_an_address(cls, url: AnyHttpUrl | None) -> AnyHttpUrl | None:
        if url and (url.username or url.query or url.fragment):
            raise ValueError("give only a scheme, a host and a path, such as https://mcp.example.com/team")
        return url

    @field_validator("store_url")
    @classmethod
    def _is_a_store(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            parts = urlsplit(url.get_secret_value())
            if parts.scheme not in ("valkey", "valkeys", "redis", "rediss") or not parts.hostname or parts.port == 0:
                raise ValueError("give valkey://HOST:PORT, or valkeys:// for TLS; redis:// and rediss:// work too")
        return url

    @property
    def drain_limit(self) -> float:
        return self.call_timeout_seconds if self.drain_seconds is None else self.drain_seconds

    @property
    def path_prefix(self) -> str:
        return (self.public_url.path or "").rstrip("/") if self.public_url else ""

    @property
    def base_url(self) -> str:
        if self.public_url:
            return str(self.public_url).rstrip("/")
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @classmethod
    def variable(cls, field: str) -> str:
        """The environment variable that sets `field`."""
        known = cls.model_fields.get(field)
        return str(known.validation_alias or f"MOORAGE_{field.upper()}") if known else field

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Flags are put in the environment, where the built-in server and reloaded workers see them too."""
        os.environ.update({cls.variable(name): str(value) for name, value in flags.items() if value is not None})
        try:
            return cls()
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                name = cls.variable(str(problem["loc"][0]))
                value = (
                    "not valid" if name.endswith(("_URL", "SECRET")) else repr(problem["input"])
                )  # A URL may hold a password.
                problems.append(f"{name} is {value}: {problem['msg'].removeprefix('Value error, ')}.")
            raise StartError("\n".join(problems)) from None

    @classmethod
    def near_misses(cls) -> list[str]:
        known = [cls.variable(field) for field in cls.model_fields]
        return [
            f"{name} is not a setting. Did you mean {close[0]}?"
            for name in os.environ
            if name.startswith("MOORAGE_") and name not in known
            if (close := difflib.get_close_matches(name, known, 1, 0.9))
        ]
