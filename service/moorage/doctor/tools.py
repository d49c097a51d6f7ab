"""The tool list and its schemas, and the one call that the user may ask for."""

import re
from collections import Counter
from collections.abc import Iterator

from jsonschema import Draft202012Validator, SchemaError  # type: ignore[import-untyped]
from jsonschema.validators import validator_for  # type: ignore[import-untyped]
from mcp.shared import inbound

from moorage.doctor.findings import Finding, duration, failed, not_made, passed, some_of, warning
from moorage.doctor.replies import Reply, explain
from moorage.doctor.talk import Talk
from moorage.doctor.visit import Visit
from moorage.protocol import wire
from moorage.protocol.paging import MAX_PAGES
from moorage.protocol.wire import Json

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


async def listing(talk: Talk) -> tuple[Finding, list[Json]]:
    if "tools" not in wire.member(talk.about, "capabilities"):
        return not_made("The server declares no tools."), []
    tools: list[Json] = []
    params: Json = {}
    for _ in range(MAX_PAGES):
        reply = await talk.ask("tools/list", params)
        if reply.result is None:
            return explain(talk.visit, "tools/list", reply), tools
        page = reply.result.get("tools")
        if wire.objects(page) != page:
            return failed("The result's `tools` is not a list of objects.", "server", "Make it one."), tools
        tools += wire.objects(page)
        if not (cursor := reply.result.get("nextCursor")):
            return _judge(talk.visit, tools), tools
        if cursor == params.get("cursor"):
            break
        params = {"cursor": cursor}
    return failed("The list's pages never end.", "server", "Leave `nextCursor` out of the last page."), tools


def _judge(visit: Visit, tools: list[Json]) -> Finding:
    names = Counter(str(tool.get("name")) for tool in tools)
    faults = [f"{visit.quote(name)} is listed {count} times." for name, count in names.items() if count > 1]
    faults += [f"{visit.quote(tool.get('name'))}: {fault}." for tool in tools for fault in _faults(visit, tool)]
    if faults:
        return failed(some_of(faults), "server", "Correct these. Some clients drop the whole list for one bad tool.")
    if odd := [f"{visit.quote(name)} is an unusual name." for name in names if not _NAME.fullmatch(name)]:
        return warning(some_of(odd), "server", "Keep to 128 letters, digits, `_`, `-` and `.`.")
    if not tools:
        return warning("The list is empty.", "server", "Register tools before the server starts, and allow the caller.")
    return passed(f"{len(tools)} listed, with valid schemas.")


def _faults(visit: Visit, tool: Json) -> Iterator[str]:
    if not isinstance(tool.get("name"), str):
        yield "it has no name"
    if wire.member(tool, "inputSchema").get("type") != "object":
        yield 'its inputSchema needs "type": "object"'
    for key in ("inputSchema", "outputSchema"):
        schema = wire.member(tool, key)
        try:
            dialect = validator_for(schema, Draft202012Validator) if isinstance(schema.get("$schema"), str) else None
            # Without formats: a `pattern` is in JavaScript's dialect, which Python would misjudge.
            (dialect or Draft202012Validator).check_schema(schema, format_checker=None)
        except SchemaError as error:
            yield f"its {key} is invalid at {visit.quote(error.json_path)}: {visit.quote(error.message)}"
        except (RecursionError, ValueError):
            yield f"its {key} cannot be read as a schema"
    if reason := inbound.find_invalid_x_mcp_header(tool.get("inputSchema")):
        yield visit.quote(reason)


async def call(talk: Talk, name: str, tools: list[Json]) -> tuple[Finding, Reply]:
    visit, arguments = talk.visit, talk.visit.options.arguments or {}
    headers = {}
    if talk.is_modern:
        schema = next((tool.get("inputSchema") for tool in tools if tool.get("name") == name), None)
        headers = inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), arguments)
        headers["mcp-name"] = inbound.encode_header_value(name)
    params = {"name": name, "arguments": arguments, "_meta": {"progressToken": "doctor"}}
    reply = await talk.ask("tools/call", params, headers)
    if reply.result is None:
        return explain(visit, "tools/call", reply), reply
    if reply.result.get("resultType") == "input_required":
        return not_made("The tool asks for input, which doctor cannot give."), reply
    text = " ".join(str(part.get("text", part.get("type"))) for part in wire.objects(reply.result.get("content")))
    if reply.result.get("isError"):
        fix = "The connection works. Check --call and --args, then the server's log."
        return failed(f"The tool reported an error: {visit.quote(text)}.", "server", fix), reply
    return passed(f"Answered in {duration(reply.seconds)}: {visit.quote(text)}."), reply
