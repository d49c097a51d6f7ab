"""The configuration with which each client application reaches a server."""

import json
import re
import shlex


def configurations(name: str, url: str, *, needs_key: bool) -> list[dict[str, str]]:
    label = re.sub(r"[^A-Za-z0-9_-]", "-", name)
    headers = {"headers": {"Authorization": "Bearer KEY"}} if needs_key else {}
    command = ["claude", "mcp", "add", "--transport", "http", label, url]
    command += ["--header", "Authorization: Bearer KEY"] if needs_key else []

    def file(section: str, entry: dict[str, object]) -> str:
        return json.dumps({section: {label: entry}}, indent=2)

    remote = file("mcpServers", {"url": url, **headers})
    # Claude Desktop's file takes only commands, and a header reaches `moorage stdio` only in a file.
    target = ["--config", "/path/to/remote.json"] if needs_key else [url]
    bridge = file("mcpServers", {"command": "/path/to/moorage", "args": ["stdio", *target]})
    snippets = [
        ("Claude Code", "In a terminal", shlex.join(command)),
        ("Claude Desktop", "claude_desktop_config.json", bridge),
        *([("Claude Desktop", "remote.json", remote)] if needs_key else []),
        ("Cursor", ".cursor/mcp.json", remote),
        ("VS Code", ".vscode/mcp.json", file("servers", {"type": "http", "url": url, **headers})),
    ]
    return [{"client": client, "place": place, "text": text} for client, place, text in snippets]
