"""Published servers, each with calls that stay on this machine and leave its state as they found it."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.clients.official import call
from tests.support.host import ROOT
from tests.support.node import node_command


@dataclass
class Published:
    command: list[str]
    # Each call, with some text that its answer must hold: two failures must not pass as agreement.
    trials: list[tuple[dict, str]]

    @property
    def calls(self):
        return [made for made, _ in self.trials]


def everything(scratch):
    trials = [
        (call("echo", message="naïve ⚓ \u2028 line\nbreak"), "naïve ⚓"),
        (call("get-sum", a=0.1, b=2**40), "1099511627776.1"),
        (call("get-tiny-image"), "image/png"),
        (call("get-annotated-message", messageType="error", includeImage=True), "priority"),
        (call("get-structured-content", location="Chicago"), "humidity"),
        (call("get-resource-links", count=3), "resource_link"),
        (call("get-sum", a="one"), "validation"),
        (call("no-such-tool"), "not found"),
    ]
    return Published(node_command("mcp-server-everything"), trials)


def filesystem(scratch):
    notes, large, picture = (str(scratch / name) for name in ("notes.txt", "large.txt", "picture.png"))
    Path(large).write_text("".join(f"line {number}\n" for number in range(30_000)))
    Path(picture).write_bytes(bytes(range(256)) * 64)
    trials = [
        (call("write_file", path=notes, content="first\nsecond\n"), "notes.txt"),
        (call("edit_file", path=notes, edits=[{"oldText": "second", "newText": "zweite ⚓"}]), "+zweite ⚓"),
        (call("read_text_file", path=notes), "zweite ⚓"),
        (call("read_text_file", path=large), "line 29999"),
        (call("read_media_file", path=picture), "AAECAwQF"),
        (call("list_directory", path=str(scratch)), "large.txt"),
        (call("read_text_file", path=str(scratch / "absent.txt")), "ENOENT"),
    ]
    return Published([*node_command("mcp-server-filesystem"), str(scratch)], trials)


def memory(scratch):
    entities = [{"name": name, "entityType": "boat", "observations": [f"{name} floats"]} for name in ("Ada", "Bea")]
    trials = [
        (call("create_entities", entities=entities), "Ada floats"),
        (call("create_relations", relations=[{"from": "Ada", "to": "Bea", "relationType": "tows"}]), "tows"),
        (call("search_nodes", query="Bea"), "Bea floats"),
        (call("delete_entities", entityNames=["Ada", "Bea"]), "deleted"),
        (call("read_graph"), "'entities': []"),
    ]
    return Published(["env", f"MEMORY_FILE_PATH={scratch}/graph.jsonl", *node_command("mcp-server-memory")], trials)


def time(scratch):
    uvx = [str(Path(sys.executable).with_name("uvx")), "--cache-dir", str(ROOT / ".cache" / "uv")]
    package = ["--python", sys.executable, "--with", "mcp==2.4.1", "mcp-server-time@2026.10.19"]
    # Installs it now, so that no test waits for a download.
    subprocess.run([*uvx, *package, "--help"], check=True, stdout=subprocess.DEVNULL, timeout=300)
    trials = [
        (call("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"), "T21:00:00+09:00"),
        (call("get_current_time", timezone="Nowhere/Land"), "Nowhere/Land"),
    ]
    return Published([*uvx, "--offline", *package, "--local-timezone", "UTC"], trials)


SERVERS = [everything, filesystem, memory, time]
