"""The command line of `moorage doctor`. It imports the checks only when it runs."""

import json
import math
import sys
from typing import Any

import click

from moorage.config.arguments import TakesCommand, is_header

URL_SECONDS = 10
COMMAND_SECONDS = 30  # npx and uvx may first download the server.


def _headers(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    headers = {}
    for number, header in enumerate(given, 1):
        name, _, value = (part.strip() for part in header.partition(":"))
        if not value or not is_header(name, value):
            raise click.BadParameter(f"Header {number} is not `Name: value` on one line. Is a variable in it empty?")
        headers[name.lower()] = value
    return headers


def _arguments(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, Any] | None:
    try:
        value = None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"It is not JSON: {error}.") from None
    if text is not None and not isinstance(value, dict):
        raise click.BadParameter('Give a JSON object, such as \'{"path": "."}\'.')
    return value


def _seconds(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("Give a number of seconds above 0.")
    return value


@click.command(cls=TakesCommand)
@click.argument("words", nargs=-1, metavar="URL | -- COMMAND ARGS...")
@click.option("-H", "--header", "headers", multiple=True, metavar="'K: V'", callback=_headers, help="Send a header.")
@click.option("--direct", metavar="URL", help="Repeat the checks here, without the proxy, and compare.")
@click.option("--idle", type=float, metavar="SECONDS", callback=_seconds, help="Keep a stream quiet for this long.")
@click.option("--call", "tool", metavar="NAME", help="Call this tool, once for each URL. No other is ever called.")
@click.option("--args", "arguments", metavar="JSON", callback=_arguments, help="The arguments of --call.")
@click.option("--origin", metavar="ORIGIN", help="Require that pages from this origin can call the server.")
@click.option("--cacert", type=click.Path(exists=True, dir_okay=False), help="Trust this CA file too.")
@click.option(
    "--timeout", type=float, metavar="SECONDS", callback=_seconds,
    help=f"How long to wait for each answer.  [default: {URL_SECONDS}, or {COMMAND_SECONDS} for a command]",
)  # fmt: skip
@click.option("--json", "as_json", is_flag=True, help="Print one JSON report.")
def doctor(words: tuple[str, ...], command: tuple[str, ...], direct: str | None, as_json: bool, **options: Any) -> None:
    """Find the layer that breaks an MCP endpoint, or check a stdio server.

    Exits with 0 when no check failed, and 1 otherwise.
    """
    # The words are not repeated: a header that was left unquoted would be among them.
    if len(words) + bool(command) != 1:
        raise click.UsageError("Give one URL, or `-- COMMAND ARGS...`. Put each --header in quotes.")
    if options["arguments"] is not None and not options["tool"]:
        raise click.UsageError("--args needs --call NAME.")
    if command and (direct or any(options[name] for name in ("headers", "idle", "origin", "cacert"))):
        raise click.UsageError("--header, --direct, --idle, --origin and --cacert are for a URL, not a command.")
    options["timeout"] = options["timeout"] or (COMMAND_SECONDS if command else URL_SECONDS)

    from moorage.doctor import run
    from moorage.doctor.visit import Options

    sys.exit(run.main(words[0] if words else None, direct, command, Options(**options), as_json=as_json))
