"""JSON-RPC messages as plain values, and their bytes."""

import codecs
import json
import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from pydantic_core import from_json

from moorage.protocol.errors import INVALID_REQUEST, PARSE_ERROR, HostError, failed

Json = dict[str, Any]
RequestId = str | int

MODERN_VERSION = "2026-07-28"
SESSION_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
BATCH_VERSION = "2025-03-26"
PRIMED_VERSION = "2025-11-25"  # From here on, a stream opens with an event that has only an id.

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
SERVER_KEY = "io.modelcontextprotocol/serverInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

LISTEN = "subscriptions/listen"
CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
CHANGES = frozenset(
    f"notifications/{change}"
    for change in ("tools/list_changed", "prompts/list_changed", "resources/list_changed", "resources/updated")
)

MAX_DEPTH = 200  # The most that the parser takes, which is the one that the SDK uses.
MAX_NAME_LENGTH = 256
MAX_BATCH = 100

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-")
_encode = msgspec.json.Encoder().encode
_encode_lines = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder().decode


def encode(message: object) -> bytes:
    """One line of JSON."""
    try:
        return _encode(message)
    except UnicodeEncodeError:  # Half an emoji: see `decode`.
        return json.dumps(message, separators=(",", ":"), default=msgspec.to_builtins).encode()


def encode_lines(messages: Sequence[object]) -> bytes:
    try:
        return _encode_lines(messages)
    except UnicodeEncodeError:
        return b"".join([encode(message) + b"\n" for message in messages])


def decode(data: bytes) -> Any:
    """What a hosted server sent. Raises ValueError or RecursionError."""
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # A server that shortens a string can cut an emoji or a UTF-8 sequence in half. JavaScript clients accept
        # either, so dropping the message would hang a call that works without us.
        return json.loads(data.decode(errors="replace"), parse_float=_finite, parse_constant=_finite)


def _finite(text: str) -> float | None:
    """JSON has no NaN or infinity, so they must not be written out again."""
    return number if math.isfinite(number := float(text)) else None


def parse(data: bytes, max_depth: int = MAX_DEPTH) -> Any:
    """What a client sent."""
    try:
        value = from_json(data.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" not in str(error):
            raise HostError(400, _why_unreadable(data, error), code=PARSE_ERROR) from None
    else:
        if max_depth >= MAX_DEPTH or not _nests_deeper(value, max_depth):
            return value
    problem = f"The message's JSON is nested more than {max_depth} levels deep (MOORAGE_MAX_JSON_DEPTH)."
    raise HostError(400, f"{problem} Send a flatter value.", code=PARSE_ERROR)


def _nests_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_nests_deeper(child, levels - 1) for child in children)


def _why_unreadable(data: bytes, error: ValueError) -> str:
    try:
        data.decode()
    except UnicodeDecodeError as bad:
        return f"The message is not valid UTF-8 at byte {bad.start}. Encode it as UTF-8."
    return f"The message is not valid JSON: {error}. Send one JSON-RPC message."


def too_large(limit: int) -> HostError:
    return HostError(413, f"The message is larger than {limit} bytes. Send less, or raise MOORAGE_MAX_BODY_BYTES.")


def result_too_large(limit: int) -> HostError:
    return failed(
        502, f"The server's answer is larger than {limit} bytes. Ask for less, or raise MOORAGE_MAX_RESULT_BYTES."
    )


def is_id(value: object) -> bool:
    if type(value) is int:
        return value.bit_length() <= 64
    return type(value) is str and len(value) <= MAX_NAME_LENGTH


def id_of(message: object) -> RequestId | None:
    """The id under which an error about `message` can be sent."""
    found = message.get("id") if type(message) is dict and "method" in message else None
    return found if is_id(found) else None


def check(message: Any) -> Json:
    """Returns a client's message if it is a request, a notification or a response."""
    if type(message) is not dict:
        problem = f"Send one JSON object. Only sessions of protocol version {BATCH_VERSION} may send a batch."
    elif message.get("jsonrpc") != "2.0":
        problem = 'Add "jsonrpc": "2.0".'
    elif "id" in message and not is_id(message["id"]) and not _answers_nothing(message):
        problem = f'Its "id" must be a 64-bit integer, or a string of at most {MAX_NAME_LENGTH} characters.'
    elif "method" not in message:
        if "id" in message and (type(message.get("result")) is dict or _is_error(message.get("error"))):
            return message
        problem = 'It needs a "method", or else an "id" with a "result" or an "error" object.'
    elif type(message["method"]) is not str or len(message["method"]) > MAX_NAME_LENGTH:
        problem = f'Its "method" must be a string of at most {MAX_NAME_LENGTH} characters.'
    elif (params := message.get("params")) is not None and type(params) is not dict:
        problem = 'Its "params" must be an object.'
    else:
        return message
    raise HostError(400, f"The message is not valid JSON-RPC. {problem}", code=INVALID_REQUEST)


def check_batch(value: Any, version: str | None) -> list[Json]:
    """The messages in what a session's client sent: one, or several in the only revision that has batches."""
    if type(value) is not list or version != BATCH_VERSION:
        return [check(value)]
    if not 0 < len(value) <= MAX_BATCH:
        raise HostError(400, f"A batch must hold 1 to {MAX_BATCH} messages.", code=INVALID_REQUEST)
    return [check(message) for message in value]


def _answers_nothing(message: Json) -> bool:
    """An error about a message whose id could not be read is the only one that may have a null id."""
    return message["id"] is None and "error" in message and "method" not in message


def _is_error(value: object) -> bool:
    return isinstance(value, dict) and type(value.get("code")) is int and isinstance(value.get("message"), str)


def member(value: object, key: str) -> Json:
    """`value[key]` where both are objects, else an empty one: neither side of a relay is trusted to be in shape."""
    found = value.get(key) if type(value) is dict else None
    return found if type(found) is dict else {}


def objects(value: object) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if type(item) is dict] if type(value) is list else []


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def is_new_work(message: Json) -> bool:
    """As opposed to what a call that was accepted earlier needs in order to finish."""
    method, params = message.get("method"), member(message, "params")
    return "id" in message and method not in (None, "ping") and "requestState" not in params and "taskId" not in params


def task_id_in(result: Json) -> str | None:
    """The task that a result announces, in either era's shape."""
    if "task" not in result and "taskId" not in result:
        return None
    task_id = (result if result.get("resultType") == "task" else member(result, "task")).get("taskId")
    return task_id if isinstance(task_id, str) else None


def trace_id_in(traceparent: object) -> str:
    match = _TRACEPARENT.match(traceparent) if isinstance(traceparent, str) else None
    return match[1] if match else ""


def notification(method: str, params: object = None) -> Json:
    if params is None:
        return {"jsonrpc": "2.0", "method": method}
    return {"jsonrpc": "2.0", "method": method, "params": params}


def request(request_id: RequestId, method: str, params: object = None) -> Json:
    if params is None:
        return {"jsonrpc": "2.0", "id": request_id, "method": method}
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def error_reply(request_id: RequestId | None, error: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": error}
