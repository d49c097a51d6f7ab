"""Turns functions into the SDK's tools, and holds the arguments that several share."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from mcp.server.mcpserver import Context
from mcp.server.mcpserver.tools import Tool
from mcp_types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field, create_model, model_validator

from moorage.builtin.errors import Refusal, shorten
from moorage.builtin.services import Services
from moorage.builtin.workspace.text import EncodingName

Call = Context[Services, Any]

Path = Annotated[str, Field(max_length=4096, description="Relative to the workspace, or absolute inside it.")]
Directory = Annotated[str, Field(max_length=4096, description="The folder to cover, with everything below it.")]
Encoding = Annotated[EncodingName, Field(description="For text that is not UTF-8.")]
Cursor = Annotated[str | None, Field(max_length=4200, description="nextCursor from the last reply, to continue.")]
IncludeIgnored = Annotated[bool, Field(description="Also cover files that .gitignore excludes.")]


def services_of(call: Call) -> Services:
    return call.request_context.lifespan_context


def declare(function: Callable[..., Awaitable[Any]], title: str) -> Tool:
    @functools.wraps(function)
    async def run(**arguments: Any) -> Any:
        try:
            return await function(**arguments)
        except Refusal as refusal:
            # Returned, not raised: the SDK logs a raised error's text, which quotes the caller's arguments.
            return CallToolResult(content=[TextContent(type="text", text=str(refusal))], is_error=True)

    hints = ToolAnnotations(read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False)
    description = " ".join(inspect.cleandoc(function.__doc__ or "").split())
    tool = Tool.from_function(run, title=title, description=description, annotations=hints)
    if tool.parameters["properties"].keys() - tool.parameters.get("required", ()):
        _refuse_unknown_arguments(tool)
    if schema := tool.fn_metadata.output_schema:
        tool.fn_metadata.output_schema = _inline(schema, schema.pop("$defs", {}))
    return tool


def _refuse_unknown_arguments(tool: Tool) -> None:
    """The SDK drops them, so a misspelt option would silently get its default."""
    known = tool.parameters["properties"]

    def check(arguments: dict[str, Any]) -> dict[str, Any]:
        if unknown := arguments.keys() - known:
            raise ValueError(f"there is no argument {shorten(min(unknown))!r}. Use {', '.join(known)}.")
        return arguments

    model = tool.fn_metadata.arg_model
    validators: dict[str, Any] = {"check": model_validator(mode="before")(check)}
    tool.fn_metadata.arg_model = create_model(model.__name__, __base__=model, __validators__=validators)
    tool.parameters["additionalProperties"] = False


def _inline(schema: Any, definitions: dict[str, Any]) -> Any:
    """Replaces each `$ref`, which some clients cannot follow, and drops titles, which only repeat class names."""
    if isinstance(schema, list):
        return [_inline(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inline(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {key: _inline(value, definitions) for key, value in schema.items() if key != "title"}
