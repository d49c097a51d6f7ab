"""A user's own servers in the stack: from a config file, and baked into an image."""

import json
import re
import tarfile
import zipfile
from pathlib import Path

import httpx2
import pytest

from tests.clients.official import connect
from tests.e2e.stack import address, checkout, run, share
from tests.support.client import bearer
from tests.support.host import ROOT, wait_for

SERVERS = Path(__file__).with_name("servers")
WHEEL = "about-1.0-py3-none-any.whl"
ENV = {
    "SAVED": "${SAVED_TOKEN}",
    "EXPORTED": "${env:EXPORTED_TOKEN}",
    "ASKED": "${input:asked-token}",
    "DEFAULTED": "${ABSENT:-fallback}",
    "AT": "${HOME}",
}
CONFIG = {
    "node": {"command": "npx", "args": ["-y", "--offline", "--package", "./about.tgz", "about"], "env": ENV},
    "python": {"command": "uvx", "args": ["--offline", "--from", f"./{WHEEL}", "about"], "env": ENV},
    "typo": {"command": "no-such-command"},
}


def pack_for_npx(folder):
    (folder / "package.json").write_text(json.dumps({"name": "about", "version": "1.0.0", "bin": "about.mjs"}))
    with tarfile.open(folder / "about.tgz", "w:gz") as package:
        package.add(folder / "package.json", "package/package.json")
        package.add(SERVERS / "about.mjs", "package/about.mjs")
    (folder / "package.json").unlink()


def pack_for_uvx(folder):
    metadata = {
        "METADATA": "Metadata-Version: 2.1\nName: about\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\nabout = about:main\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / WHEEL, "w") as wheel:
        wheel.write(SERVERS / "about.py", "about.py")
        for name, text in metadata.items():
            wheel.writestr(f"about-1.0.dist-info/{name}", text)


def save_config(stack, servers):
    """Replaces the file, as editors do."""
    draft = stack.folder.parent / "my servers" / "draft"
    draft.write_text(json.dumps({"mcpServers": servers}))
    share(draft.parent)
    return draft.replace(draft.with_name("my config.json"))


@pytest.fixture(scope="module")
def stack(docker):
    with checkout() as stack:
        folder = stack.folder.parent / "my servers"
        folder.mkdir()
        pack_for_npx(folder)
        pack_for_uvx(folder)
        stack.set(SAVED_TOKEN="'saved $ecret #1'", ASKED_TOKEN="asked", UNUSED_TOKEN="unused")
        stack.up(f"CONFIG={save_config(stack, CONFIG)}", env={"EXPORTED_TOKEN": "exported secret"})
        yield stack


async def call(stack, server, tool, arguments=None):
    async with connect(address(f"{stack.url}/{server}", "sessions")) as client:
        result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.content[0].text


@pytest.fixture
def about(stack, use_key_of):
    async def ask(server):
        return json.loads(await call(stack, server, "about"))

    use_key_of(stack)
    return ask


async def test_npx_installs_and_runs_a_server_on_a_supported_node(about):
    seen = await about("node")
    assert seen["file"].startswith("/home/moorage/.npm/_npx/")
    assert int(seen["node"].split(".")[0]) >= 22


async def test_uvx_installs_and_runs_a_server(about):
    assert (await about("python"))["file"].startswith("/home/moorage/.cache/uv/")


async def test_the_files_variables_come_from_the_shell_and_dot_env(about):
    env = (await about("python"))["env"]
    assert {name: env[name] for name in ENV} == {
        "SAVED": "saved $ecret #1",
        "EXPORTED": "exported secret",
        "ASKED": "asked",
        "DEFAULTED": "fallback",
        "AT": "/home/moorage",
    }


def test_other_variables_stay_out_and_no_value_is_written_down(stack):
    assert "UNUSED_TOKEN" not in stack.shell("service", "env").stdout
    assert (stack.folder / ".moorage/config-variables").read_text().split() == [
        "ABSENT",
        "ASKED_TOKEN",
        "EXPORTED_TOKEN",
        "SAVED_TOKEN",
    ]


def test_make_up_prints_a_line_for_each_server_and_names_the_broken_one(stack):
    served = ["node", "python"]
    assert [line.split()[5:7] for line in stack.lines] == [[name, f"{stack.url}/{name}/mcp"] for name in served]
    assert re.search('Server "typo" cannot serve: .*no-such-command', stack.warnings)


async def test_an_edit_to_the_file_reaches_the_running_stack(stack, about):
    def known():
        return httpx2.post(f"{stack.url}/added/mcp", json={}, headers=bearer(stack.key)).status_code != 404

    assert not known()
    save_config(stack, CONFIG | {"added": CONFIG["python"]})
    wait_for(known, what="the added server")
    assert (await about("added"))["env"]["SAVED"] == "saved $ecret #1"


async def test_the_documented_image_serves_what_was_baked_into_it(fresh, use_key_of):
    files = re.findall(r"(?ms)^`my-servers/([\w.]+)`:\n\n```\w+\n(.*?)^```", (ROOT / "docs/stack.md").read_text())
    folder, image = fresh.folder / "my-servers", f"{fresh.project}-baked"
    folder.mkdir()
    for name, text in files:
        (folder / name).write_text(text)
    share(folder)
    run("docker", "build", "--tag", image, folder)
    try:
        fresh.up(f"SERVICE_IMAGE={image}")
        use_key_of(fresh)
        assert await call(fresh, "greeter", "greet", {"name": "Ada"}) == "Hello, Ada!"
        assert json.loads(await call(fresh, "memory", "read_graph")) == {"entities": [], "relations": []}
    finally:
        run("docker", "image", "rm", "--force", image)
