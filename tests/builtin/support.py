"""A workspace on disk, with a client of the server that serves it."""

import base64
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import anyio
from mcp import Client

from moorage.builtin.workspace.stamps import settled, stamp

MAX_REPLY_BYTES = 32_000

# Random-looking bytes in a key's wrapping, put together here so that this file is not taken for one.
KEY_BODY = base64.b64encode(bytes(range(48))).decode()
KEY = "\n".join(["-----BEGIN RSA PRIVATE " + "KEY-----", KEY_BODY, "-----END RSA PRIVATE " + "KEY-----", ""])


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())


def git(root, *arguments):
    isolated = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(["git", *arguments], cwd=root, env=isolated, capture_output=True, check=True).stdout.decode()


def git_files(root):
    return sorted(git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1])


async def until(condition):
    with anyio.fail_after(20):
        while not (value := condition()):
            await anyio.sleep(0.005)
    return value


@dataclass
class Workspace:
    root: Path
    client: Client

    def write(self, files):
        write(self.root, files)

    async def settle(self):
        """Waits until the server may cache what is on disk."""
        stamps = [stamp(str(path)) for path in (self.root, *self.root.rglob("*"))]
        await until(lambda: all(map(settled, stamps)))

    async def result(self, tool, **arguments):
        """Every reply in every test is held to the budget, and by the client to the tool's output schema."""
        result = await self.client.call_tool(tool, arguments)
        assert len(result.content[0].text.encode()) < MAX_REPLY_BYTES
        structured = json.dumps(result.structured_content, ensure_ascii=False, separators=(",", ":"))
        assert len(structured.encode()) < MAX_REPLY_BYTES
        return result

    async def call(self, tool, **arguments):
        result = await self.result(tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    async def text(self, tool, **arguments):
        result = await self.result(tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.content[0].text

    async def refusal(self, tool, **arguments):
        result = await self.result(tool, **arguments)
        assert result.is_error, result.content[0].text
        return result.content[0].text

    async def pages(self, tool, **arguments):
        pages = [await self.call(tool, **arguments)]
        while cursor := pages[-1].get("nextCursor"):
            pages.append(await self.call(tool, **arguments, cursor=cursor))
        return pages

    async def files(self, pattern="*", **arguments):
        return [
            path for page in await self.pages("search_files", pattern=pattern, **arguments) for path in page["files"]
        ]

    async def hits(self, query, **arguments):
        pages = await self.pages("search_code", query=query, **arguments)
        return [(match["path"], match["line"]) for page in pages for match in page["matches"]]
