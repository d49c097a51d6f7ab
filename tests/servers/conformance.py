"""The tools, resources and prompts that the official conformance suite asks a server to have.

An ordinary SDK server, so that one fixture serves in process and, run as a script, as a stdio child.
The suite fixes the names and much of the wording. The optional tasks extension is left out.
"""

import base64
import io
import json
import struct
import warnings
import wave
import zlib
from typing import Annotated

import anyio
import mcp_types as types
from mcp.server.mcpserver import Audio, Context, MCPServer, UserMessage
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.tools import Tool
from mcp.shared.exceptions import MCPDeprecationWarning, MCPError
from pydantic import Field

# Logging and sampling are deprecated from 2026-07-28, and the suite still tests them.
warnings.filterwarnings("ignore", r".*SEP-2577", MCPDeprecationWarning)

# The suite wants events spread over a call rather than sent in one burst.
PAUSE_SECONDS = 0.05


def one_pixel_png():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(bytes(2))) + chunk(b"IEND", b"")


def silent_wav():
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16))
    return buffer.getvalue()


PNG = one_pixel_png()
PICTURE = types.ImageContent(data=base64.b64encode(PNG).decode(), mime_type="image/png")


def embedded(uri, text, mime_type="text/plain"):
    return types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, text=text, mime_type=mime_type))


def form(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def user_says(text):
    return [types.SamplingMessage(role="user", content=types.TextContent(text=text))]


async def json_schema_2020_12_tool(name: str = "") -> str:
    """Has an input schema with the keywords that relays tend to strip."""
    return name


rich_schema_tool = Tool.from_function(json_schema_2020_12_tool)
rich_schema_tool.parameters = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "address", **form(city={"type": "string"})}},
    "properties": {"name": {"type": "string"}, "address": {"$ref": "#/$defs/address"}, "post": {"type": "boolean"}},
    "allOf": [{"anyOf": [{"required": ["name"]}, {"required": ["address"]}]}],
    "if": {"required": ["post"]},
    "then": {"required": ["address"]},
    "else": {"required": ["name"]},
    "additionalProperties": False,
}

server = MCPServer("conformance", version="1.0.0", tools=[rich_schema_tool], log_level="WARNING")
tool = server.tool(structured_output=False)


# Content


@tool
async def test_simple_text():
    """Returns text."""
    return "This is a simple text response for testing."


@tool
async def test_image_content():
    """Returns an image."""
    return PICTURE


@tool
async def test_audio_content():
    """Returns a sound."""
    return Audio(data=silent_wav(), format="wav")


@tool
async def test_embedded_resource():
    """Returns a resource."""
    return embedded("test://embedded-resource", "This is an embedded resource content.")


@tool
async def test_multiple_content_types():
    """Returns text, an image and a resource."""
    resource = embedded("test://mixed-content-resource", '{"test":"data","value":123}', "application/json")
    return ["Multiple content types test:", PICTURE, resource]


@tool
async def test_error_handling():
    """Always fails."""
    raise ToolError("This tool intentionally returns an error for testing")


@tool
async def test_mirrored_header(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]):
    """Takes an argument that 2026-07-28 clients repeat in a header."""
    return region


# Events during a call


@server.tool("test_logging_tool", structured_output=False)
@tool
async def test_tool_with_logging(ctx: Context):
    """Logs three lines."""
    for line in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        await ctx.info(line)
        await anyio.sleep(PAUSE_SECONDS)
    return "Logged three lines."


@tool
async def test_tool_with_progress(ctx: Context):
    """Reports progress three times."""
    for done in (0, 50, 100):
        await ctx.report_progress(done, 100)
        await anyio.sleep(PAUSE_SECONDS)
    return "Reported progress."


@tool
async def test_reconnection(ctx: Context):
    """Closes its stream before it answers, where the transport can."""
    # Without an event first, a host may answer in plain JSON, and the suite then checks nothing.
    await ctx.info("Closing the stream")
    await ctx.close_sse_stream()
    await anyio.sleep(PAUSE_SECONDS)
    return "Answered after the stream closed."


@tool
async def test_trigger_tool_change(ctx: Context):
    """Announces that the tools changed."""
    await ctx.notify_tools_changed()
    return "Announced."


@tool
async def test_trigger_prompt_change(ctx: Context):
    """Announces that the prompts changed."""
    await ctx.notify_prompts_changed()
    return "Announced."


# Requests to a client with a session


async def elicit(ctx, message, schema):
    answer = await ctx.session.elicit_form(message, schema, related_request_id=ctx.request_id)
    return f"action={answer.action}, content={json.dumps(answer.content)}"


@tool
async def test_sampling(prompt: str, ctx: Context):
    """Asks the client's model."""
    answer = await ctx.session.create_message(user_says(prompt), max_tokens=100, related_request_id=ctx.request_id)
    return f"LLM response: {answer.content.text}"


@tool
async def test_elicitation(message: str, ctx: Context):
    """Asks the user for a name and an address."""
    return "User response: " + await elicit(ctx, message, form(username={"type": "string"}, email={"type": "string"}))


@tool
async def test_elicitation_sep1034_defaults(ctx: Context):
    """Asks with a default for each primitive type."""
    fields = {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    }
    return "Elicitation completed: " + await elicit(ctx, "Check these.", {"type": "object", "properties": fields})


@tool
async def test_elicitation_sep1330_enums(ctx: Context):
    """Asks with each of the five kinds of choice."""
    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{number}", "title": f"Choice {number}"} for number in (1, 2, 3)]
    schema = form(
        untitledSingle=plain,
        titledSingle={"type": "string", "oneOf": titled},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        untitledMulti={"type": "array", "items": plain},
        titledMulti={"type": "array", "items": {"anyOf": titled}},
    )
    return "Elicitation completed: " + await elicit(ctx, "Choose.", schema)


# Input that a 2026-07-28 client brings on a retry


def question(message, field, kind="string"):
    schema = form(**{field: {"type": kind}})
    return types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=schema))


def sample(text):
    return types.CreateMessageRequest(params=types.CreateMessageRequestParams(messages=user_says(text), max_tokens=100))


NAME = question("What is your name?", "name")
GREETING = sample("Generate a greeting")
ROOTS = types.ListRootsRequest()


def still_needed(ctx, state=None, **requests):
    """The result that asks for `requests`, or None once the client has answered them all and echoed `state`."""
    if ctx.request_state == state and requests.keys() <= (ctx.input_responses or {}).keys():
        return None
    return types.InputRequiredResult(input_requests=requests, request_state=state)


@server.tool("test_streaming_elicitation", structured_output=False)
@tool
async def test_input_required_result_elicitation(ctx: Context):
    """Greets the user by name."""
    return still_needed(ctx, user_name=NAME) or f"Hello, {ctx.input_responses['user_name'].content['name']}!"


@tool
async def test_input_required_result_sampling(ctx: Context):
    """Repeats what the client's model says."""
    asking = still_needed(ctx, capital_question=sample("What is the capital of France?"))
    return asking or ctx.input_responses["capital_question"].content.text


@tool
async def test_input_required_result_list_roots(ctx: Context):
    """Names the client's roots."""
    return still_needed(ctx, client_roots=ROOTS) or f"Roots: {ctx.input_responses['client_roots'].roots}"


# The SDK seals the state, and refuses one that was altered before a tool sees it.
@server.tool("test_input_required_result_tampered_state", structured_output=False)
@tool
async def test_input_required_result_request_state(ctx: Context):
    """Needs its state back."""
    return still_needed(ctx, "confirming", confirm=question("Please confirm", "ok", "boolean")) or "state-ok"


@tool
async def test_input_required_result_multiple_inputs(ctx: Context):
    """Asks for three things at once."""
    return still_needed(ctx, "gathering", user_name=NAME, greeting=GREETING, client_roots=ROOTS) or "Got all three."


@tool
async def test_input_required_result_multi_round(ctx: Context):
    """Asks two questions, one after the other."""
    if ctx.request_state != "second" and (asking := still_needed(ctx, "first", step1=NAME)):
        return asking
    return still_needed(ctx, "second", step2=question("What is your favorite color?", "color")) or "Got both."


@tool
async def test_input_required_result_capabilities(ctx: Context):
    """Asks only for what the client says that it can give."""
    by_capability = {"elicitation": NAME, "sampling": GREETING, "roots": ROOTS}
    possible = {name: ask for name, ask in by_capability.items() if getattr(ctx.client_capabilities, name) is not None}
    return still_needed(ctx, **possible) or f"Got {list(possible)}."


@tool
async def test_missing_capability(ctx: Context):
    """Refuses a client that cannot sample."""
    if ctx.client_capabilities.sampling is None:
        needed = {"requiredCapabilities": {"sampling": {}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "This tool needs sampling.", needed)
    return "The client can sample."


# Resources


@server.resource("test://static-text", mime_type="text/plain")
async def static_text():
    """Some text."""
    return "This is the content of the static text resource."


@server.resource("test://static-binary", mime_type="image/png")
async def static_binary():
    """A picture."""
    return PNG


@server.resource("test://watched-resource", mime_type="text/plain")
async def watched_resource():
    """Can be subscribed to, and never changes."""
    return "Unchanged."


@server.resource("test://template/{id}/data", mime_type="application/json")
async def templated(id: str):
    """Data for any id."""
    return json.dumps({"id": id, "templateTest": True, "data": f"Data for ID: {id}"})


# Prompts


@server.prompt()
async def test_simple_prompt():
    """Takes no arguments."""
    return "This is a simple prompt for testing."


@server.prompt()
async def test_prompt_with_arguments(arg1: str, arg2: str):
    """Repeats its arguments."""
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


@server.prompt()
async def test_prompt_with_embedded_resource(resourceUri: str):
    """Embeds a resource."""
    resource = embedded(resourceUri, "Embedded resource content for testing.")
    return [UserMessage(resource), UserMessage("Please process the embedded resource above.")]


@server.prompt()
async def test_prompt_with_image():
    """Shows a picture."""
    return [UserMessage(PICTURE), UserMessage("Please analyze the image above.")]


@server.prompt()
async def test_input_required_result_prompt(ctx: Context):
    """Asks the user what it should be about."""
    asking = still_needed(ctx, user_context=question("What context should the prompt use?", "context"))
    return asking or f"Write about {ctx.input_responses['user_context'].content['context']}."


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=[word for word in ("paris", "park", "test") if word.startswith(argument.value)])


async def acknowledge(ctx, params):
    """No resource here ever changes, and the suite sets no level that would hide a log line."""
    return types.EmptyResult()


# MCPServer has no public way to serve these methods of the sessions era.
for method, params_type in {
    "resources/subscribe": types.SubscribeRequestParams,
    "resources/unsubscribe": types.UnsubscribeRequestParams,
    "logging/setLevel": types.SetLevelRequestParams,
}.items():
    server._lowlevel_server.add_request_handler(method, params_type, acknowledge)

if __name__ == "__main__":
    server.run()
