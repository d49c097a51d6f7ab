"""Turns functions into the SDK's tools, and holds the arguments that several share."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.tools import Tool
from mcp_types import ToolAnnotations
from pydantic import Field

from moorage.builtin.errors import Refusal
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
            raise ToolError(str(refusal)) from None

    hints = ToolAnnotations(read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False)
    description = " ".join(inspect.cleandoc(function.__doc__ or "").split())
    tool = Tool.from_function(run, title=title, description=description, annotations=hints)
    arguments = tool.fn_metadata.arg_model
    if any(not field.is_required() for field in arguments.model_fields.values()):
        # The SDK drops unknown arguments, so a misspelt option would silently get its default.
        arguments.model_config["extra"] = "forbid"
        arguments.model_rebuild(force=True)
        tool.parameters["additionalProperties"] = False
    if schema := tool.fn_metadata.output_schema:
        tool.fn_metadata.output_schema = _inline(schema, schema.pop("$defs", {}))
    return tool


def _inline(schema: Any, definitions: dict[str, Any]) -> Any:
    """Replaces each `$ref`, which some clients cannot follow, and drops titles, which only repeat class names."""
    if isinstance(schema, list):
        return [_inline(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inline(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {key: _inline(value, definitions) for key, value in schema.items() if key != "title"}
