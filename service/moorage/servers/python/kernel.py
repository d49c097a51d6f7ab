"""The SDK's kernel, without the work that it repeats on every call.

Whatever is skipped here must give the very result that the SDK would. tests/unit/test_kernel.py compares the two.
Like sdk.py, this depends on private names of the pinned version.
"""

import functools
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from mcp.server.connection import Connection
from mcp.server.context import HandlerResult
from mcp.server.mcpserver import Context
from mcp.server.runner import ServerRunner
from mcp_types import CallToolResult, ListToolsResult, TextContent
from pydantic_core import to_jsonable_python

from moorage.protocol import wire
from moorage.protocol.wire import Json

MAX_ENVELOPE_BYTES = 4096


class Runner(ServerRunner[Any]):
    # The SDK caches these as bound methods, which makes each runner a cycle that only a collection frees.
    on_request: Any = ServerRunner._on_request
    on_notify: Any = ServerRunner._on_notify

    def _serialize(self, method: str, version: str, result: HandlerResult) -> Json:
        """The SDK dumps a result, validates the dump against the revision's schema, and dumps that again."""
        if method == "tools/call" and isinstance(result, CallToolResult):
            return self.shape_tool_result(version, result)
        if method == "tools/list" and type(result) is ListToolsResult:
            return self._serialize_tools(version, result)
        return super()._serialize(method, version, result)

    def shape_tool_result(self, version: str, result: CallToolResult, *, is_dumped: bool = False) -> Json:
        """With `is_dumped`, its structured content is known to hold only JSON's own types."""
        if type(result) is CallToolResult and (shaped := _plain_text(result, is_dumped)):
            return self.complete(version, shaped)
        return super()._serialize("tools/call", version, result)

    def complete(self, version: str, shaped: Json) -> Json:
        if version != wire.MODERN_VERSION:
            return shaped
        shaped["resultType"] = "complete"
        return self._stamp_server_info(version, shaped)

    def _serialize_tools(self, version: str, result: ListToolsResult) -> Json:
        """A server mostly lists the same tools each time."""
        key = (
            result.model_dump_json(exclude_none=True),
            result.model_fields_set,
            self.server.cache_hints.get("tools/list"),
        )
        last = _last_listing(self.server, version)
        if last.get("key") != key:
            last.update(shaped=wire.encode(super()._serialize("tools/list", version, result)), key=key)
        shaped: Json = wire.decode(last["shaped"])  # A new copy, since middleware may edit it.
        return shaped

    def _stamp_server_info(self, version: str, result: Json) -> Json:
        if version == wire.MODERN_VERSION and "_meta" not in result and not self.server.icons:
            # Without icons it is flat, and needs no deep copy.
            result["_meta"] = {wire.SERVER_KEY: dict(self.server._server_info_stamp_source)}
            return result
        return super()._stamp_server_info(version, result)


@functools.lru_cache(maxsize=256)
def _last_listing(server: object, version: str) -> dict[str, Any]:
    return {}


def text_result(texts: list[str], structured: Json | None, is_error: bool = False) -> Json:
    shaped: Json = {"content": [{"text": text, "type": "text"} for text in texts], "isError": is_error}
    if structured is not None:
        shaped["structuredContent"] = structured
    return shaped


def _dump(value: Json) -> Json:
    dumped: Json = to_jsonable_python(value, by_alias=True, exclude_none=True, inf_nan_mode="null")
    return dumped


def _plain_text(result: CallToolResult, is_dumped: bool) -> Json | None:
    """The usual result, which is the same in every revision."""
    structured, meta, texts = result.structured_content, result.meta, []
    if result.result_type != "complete" or type(result.is_error) is not bool:
        return None
    if meta is not None:
        if type(meta) is not dict or not meta or wire.SERVER_KEY in meta:
            return None
        if not all(isinstance(value, dict | list | str | int) for value in meta.values()):
            return None  # The SDK drops a null, which a NaN also becomes.
    for block in result.content:
        if type(block) is not TextContent or block.annotations or block.meta is not None or type(block.text) is not str:
            return None
        texts.append(block.text)
    if type(structured) is dict:
        structured = structured if is_dumped else _dump(structured)
    elif structured is not None or "structured_content" in result.model_fields_set:
        return None
    shaped = text_result(texts, structured, result.is_error)
    return shaped | {"_meta": _dump(meta)} if meta else shaped


def _init_context(
    self: Context[Any, Any],
    *,
    request_context: Any = None,
    mcp_server: Any = None,
    input_params: Any = None,
    subscriptions: Any = None,
    **fields: Any,
) -> None:
    if fields or type(self) is not Context:
        super(Context, self).__init__(**fields)
    else:
        object.__setattr__(self, "__pydantic_fields_set__", set())
        object.__setattr__(self, "__pydantic_extra__", None)
        object.__setattr__(self, "__pydantic_private__", {})
    private: Any = self.__pydantic_private__
    private["_request_context"], private["_mcp_server"] = request_context, mcp_server
    private["_input_params"], private["_subscriptions"] = input_params, subscriptions


def cheapen_contexts() -> None:
    """MCPServer builds a pydantic model with no fields for each call, which takes a tenth of the call's time."""
    Context.__init__ = _init_context  # type: ignore[method-assign]


def connection_for(version: str, caller: str, meta: Mapping[str, Any]) -> Connection:
    """For a call outside any session. A client sends the same envelope each time, so it is validated once."""
    envelope = wire.encode((meta.get(wire.CLIENT_KEY), meta.get(wire.CAPABILITIES_KEY)))
    build = _validated if len(envelope) <= MAX_ENVELOPE_BYTES else _validated.__wrapped__
    connection = object.__new__(Connection)
    connection.__dict__ = vars(build(version, caller, envelope)) | {"state": {}, "exit_stack": AsyncExitStack()}
    return connection


@functools.lru_cache(maxsize=256)
def _validated(version: str, caller: str, envelope: bytes) -> Connection:
    return Connection.from_envelope(version, *wire.decode(envelope))
