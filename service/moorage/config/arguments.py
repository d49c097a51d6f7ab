"""What the commands that host a server and `moorage doctor` read alike. It is light enough for `--help`."""

import re

import click


class TakesCommand(click.Command):
    """Passes what follows `--` as `command`. click drops the `--`, which here tells a command from other targets."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        if split == len(args) - 1:
            raise click.UsageError("Give a command after `--`.", ctx)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["command"] = tuple(args[split + 1 :])
        return rest


def is_header(name: str, value: str) -> bool:
    return re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) is not None and value.isprintable()
