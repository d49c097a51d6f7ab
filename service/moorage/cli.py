"""The command line. Each command imports what it needs, so that `--help` and `keys` answer at once."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from moorage import __version__
from moorage.config import env_file
from moorage.config.arguments import TakesCommand
from moorage.doctor.command import doctor
from moorage.protocol.errors import StartError

if TYPE_CHECKING:
    from moorage.access.keys import Keys
    from moorage.config.settings import Settings
    from moorage.config.source import Source

TARGETS = """\b
TARGET is one of:
  (nothing)           the built-in code analyzer, on WORK_DIR
  module:attr         a Python server object; path/to/file.py:attr works too
  -- COMMAND ARGS...  a stdio server
  https://host/mcp    a remote server
  --config FILE       the servers of an mcpServers file"""


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StartError as error:
            raise click.ClickException(str(error)) from None


def _hosting(function: Callable[..., None]) -> click.Command:
    modes = click.Choice(["session", "caller", "shared", "stateless"])
    for decorate in (
        click.option("--isolation", type=modes, help="Who shares an instance of a single target."),
        click.option("--config", metavar="FILE", help="Host the servers of an mcpServers file."),
        click.argument("target", nargs=-1, metavar="[TARGET]"),
    ):
        function = decorate(function)
    command: click.Command = main.command(cls=TakesCommand, epilog=TARGETS)(function)
    return command


def _wants_http() -> bool:
    return os.environ.get("MCP_TRANSPORT", "").strip().lower() == "http"


def _prepare(
    target: tuple[str, ...], command: tuple[str, ...], config: str | None, isolation: Any, **flags: Any
) -> tuple[Settings, Source]:
    import logging

    from moorage import logs
    from moorage.config import source
    from moorage.config.settings import Settings

    if len(target) > 1:
        raise click.UsageError(f"Give one target. To host a command, put `--` before it: -- {' '.join(target)}")
    if sum(map(bool, (target, command, config))) > 1:
        raise click.UsageError("Give only one of a target, `-- COMMAND` and --config.")
    if target or command:
        os.environ.pop("MOORAGE_CONFIG", None)
    settings = Settings.load(config=config, **flags)
    logs.configure(settings)
    for doubt in settings.near_misses():
        logging.getLogger(__name__).warning(doubt)
    return settings, source.choose(settings, target[0] if target else None, command, isolation)


@click.group(cls=_Group, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="moorage")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Run any MCP server in production.

    With no command, serves the built-in server as MCP_TRANSPORT says: stdio (the default) or http.
    """
    if ctx.invoked_subcommand is None:
        from moorage.config.settings import Settings

        if not os.environ.get("MCP_TRANSPORT") or _wants_http():
            env_file.load()
        if not _wants_http():
            env_file.unload()  # On stdio we run inside somebody's project, whose .env is not ours.
        ctx.invoke(serve if Settings.load().transport == "http" else stdio, target=(), command=())


@_hosting
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", help="The port to listen on.  [default: 3000]")
@click.option("--workers", help="Worker processes.  [default: 1]")
@click.option("--reload", is_flag=True, help="Restart when code changes. For development.")
def serve(reload: bool, **arguments: Any) -> None:
    """Serve over HTTP: Streamable HTTP at /mcp, HTTP+SSE at /sse."""
    env_file.load()
    settings, source = _prepare(transport="http", **arguments)
    if reload:
        from moorage.process import reload as reloader

        if reloader.CHILD_MARK not in os.environ:
            reloader.run(source)
            return
    from moorage.process import master

    master.serve(settings, source)


@_hosting
@click.option("--server", metavar="NAME", help="Which server of the config file to serve.")
def stdio(server: str | None, **arguments: Any) -> None:
    """Serve one server on stdin and stdout."""
    import gc

    gc.disable()  # Imports make many objects and no garbage. The front turns it on again.
    import uvloop

    from moorage.fronts import stdio as front

    settings, source = _prepare(transport="stdio", **arguments)
    spec = source.one(server)
    sys.exit(uvloop.run(front.serve(spec, settings, *front.claim_standard_streams())))


@_hosting
def check(**arguments: Any) -> None:
    """Validate the configuration, and start each server once."""
    import uvloop

    from moorage.access.gate import refuse_open_door
    from moorage.access.keys import Keys
    from moorage.fronts import check as front
    from moorage.lifetime import exit_soon

    env_file.load()
    settings, source = _prepare(transport="http", **arguments)
    refuse_open_door(settings, Keys(settings))
    verdicts = uvloop.run(front.try_servers(source.read(), settings))
    for verdict in verdicts:
        click.echo(f"{'ok' if verdict.works else 'FAILED':6} {verdict.server}: {verdict.detail}")
    status = 0 if all(verdict.works for verdict in verdicts) else 1
    exit_soon(status)
    sys.exit(status)


main.add_command(doctor)


@main.group()
def keys() -> None:
    """Manage API keys. A running server follows changes within a second."""


def _keys() -> Keys:
    from moorage.access.keys import Keys
    from moorage.config.settings import Settings

    env_file.load()
    return Keys(Settings.load())


@keys.command()
@click.argument("name", default="default")
def add(name: str) -> None:
    """Make a key and print it. Only its hash is kept, so it cannot be shown again."""
    click.echo(_keys().add(name))


@keys.command("list")
@click.option("--hashes", is_flag=True, help="Print the value of MOORAGE_KEYS that gives other machines these keys.")
def list_keys(hashes: bool) -> None:
    """Show the keys' names."""
    known = _keys()
    if hashes:
        click.echo(",".join(f"{name}:{digest}" for digest, name in known.callers.items()))
        return
    for name, key in (known.stored() or {}).items():
        click.echo(f"{name}\t{key.created}")
    for name in known.from_environment.values():
        click.echo(f"{name}\tfrom MOORAGE_KEYS")


@keys.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Revoke a key, ending its sessions and calls."""
    _keys().revoke(name)
