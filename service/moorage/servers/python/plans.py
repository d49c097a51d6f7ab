"""What the SDK works out about a tool at each call, worked out once. See shortcuts.py."""

import dis
import inspect
from types import FunctionType

from mcp.server.mcpserver.tools import Tool
from mcp.server.mcpserver.utilities.func_metadata import FuncMetadata, _takes_text

from moorage.protocol.wire import Json

_SCALARS = (str, int, bool)


def _never_waits(function: object) -> bool:
    is_coroutine = type(function) is FunctionType and function.__code__.co_flags & inspect.CO_COROUTINE
    return bool(is_coroutine) and all(step.opname != "YIELD_VALUE" for step in dis.get_instructions(function))  # type: ignore[arg-type]


class Plan:
    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.never_waits = _never_waits(tool.fn)  # Then nothing could cancel it.
        self.metadata = metadata = tool.fn_metadata
        fields = metadata.arg_model.model_fields
        self.is_plain = (
            type(tool) is Tool
            and type(metadata) is FuncMetadata
            and not (tool.resolved_params or any(field.alias for field in fields.values()))
            and (tool.output_schema is None or tool.output_schema.get("type") == "object")
        )
        self.validate = metadata.arg_model.__pydantic_validator__.validate_python
        self.may_be_json = [name for name, field in fields.items() if not _takes_text(field)]
        # The types of result that need no converting or checking.
        self.is_structured = metadata.output_schema is not None and metadata.output_model is not None
        self.scalars: tuple[type, ...] = () if self.is_structured else _SCALARS
        if self.is_structured and metadata.wrap_output:
            declared = metadata.output_model.model_fields["result"]
            self.scalars = tuple(kind for kind in _SCALARS if declared.annotation is kind and not declared.metadata)
        self._made_from = dict(vars(tool)), dict(vars(metadata))

    def is_for(self, tool: Tool) -> bool:
        return tool is self.tool and (tool.__dict__, self.metadata.__dict__) == self._made_from

    def keywords(self, arguments: Json) -> Json:
        for name in self.may_be_json:
            if type(arguments.get(name)) is str:
                return self.metadata.validate_arguments(arguments)
        keywords: Json = self.validate(arguments).__dict__
        return keywords
