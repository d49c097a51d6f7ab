"""Runs the examinations that the command line asks for, and prints their report."""

import contextlib
import json
import logging
import ssl
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import click
import uvloop
from yarl import URL

from moorage.doctor import endpoint, report, stdio
from moorage.doctor.findings import not_made
from moorage.doctor.visit import SHORT_SECRET, Options, Visit, without_secrets

INTERRUPTED = 130

Examination = tuple[Visit, Callable[[], Coroutine[Any, Any, None]]]


def main(url: str | None, direct: str | None, command: tuple[str, ...], options: Options, *, as_json: bool) -> int:
    """Returns the exit status."""
    # The host's pieces log what a server says, which here belongs in the report alone.
    logging.getLogger("moorage").addHandler(logging.NullHandler())
    examinations = [_of_url(text, options) for text in (url, direct) if text is not None]
    examinations = examinations or [_of_command(command, options)]
    finished = False
    with contextlib.suppress(KeyboardInterrupt):
        for visit, examine in examinations:
            if options.tool is None:
                visit.note("call", not_made("No tool is called unless you give --call NAME."))
            uvloop.run(examine())
        finished = True
    visits = [visit for visit, _ in examinations]
    status = int(any(visit.failures for visit in visits)) if finished else INTERRUPTED
    click.echo(_json(visits, ok=status == 0) if as_json else _text(visits))
    return status


def _of_command(command: tuple[str, ...], options: Options) -> Examination:
    visit = Visit(command[0], stdio.CHECKS, options)  # Its arguments may hold a secret.
    return visit, partial(stdio.examine, visit, command)


def _of_url(text: str, options: Options) -> Examination:
    try:
        url = URL(text)
        if url.scheme not in ("http", "https") or not url.host or not url.port:
            raise ValueError
    except ValueError:
        raise click.UsageError("Give a URL such as https://host/mcp. For a command, put `--` before it.") from None
    if url.user is not None or url.password is not None:
        raise click.UsageError("Take the credentials out of the URL, and give them with --header.")
    tls = ssl.create_default_context()
    if options.cacert:
        try:
            tls.load_verify_locations(options.cacert)
        except OSError:
            raise click.UsageError("--cacert must be a file of PEM certificates.") from None
    secrets = [value for value in url.query.values() if len(value) >= SHORT_SECRET]
    visit = Visit(without_secrets(url), endpoint.CHECKS, options, secrets)
    return visit, partial(endpoint.examine, visit, url, tls)


def _json(visits: list[Visit], *, ok: bool) -> str:
    comparison = {"differences": report.compare(*visits), "direct": report.as_json(visits[1])} if visits[1:] else {}
    return json.dumps(report.as_json(visits[0]) | comparison | {"ok": ok}, indent=2)


def _text(visits: list[Visit]) -> str:
    comparison = [report.differences_as_text(report.compare(*visits))] if visits[1:] else []
    return "\n\n".join("\n".join(lines) for lines in [*map(report.as_text, visits), *comparison])
