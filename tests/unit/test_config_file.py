"""Config files are read as people have them, and a mistake is named with its fix."""

import json

import pytest

from moorage.config.source import FileSource
from moorage.config.targets import ServerSpec
from moorage.protocol.errors import StartError

MEMORY = {"command": "npx", "args": ["-y", "server-memory"]}
SPEC = ServerSpec("memory", command=("npx", "-y", "server-memory"))


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.delenv("ABSENT", raising=False)

    def load(content, name="mcp.json"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return FileSource(path).read()

    return load


def one(**keys):
    return {"mcpServers": {"memory": MEMORY | keys}}


@pytest.mark.parametrize(
    "content",
    [
        one() | {"globalShortcut": "", "preferences": {}},
        one(type="stdio", env={}, cwd=None),
        {"inputs": [], "servers": {"memory": MEMORY | {"type": "stdio", "dev": {"watch": "*"}, "gallery": True}}},
        {"editor.tabSize": 2, "mcp": {"servers": {"memory": MEMORY}}},
        one(disabled=False, autoApprove=[], alwaysAllow=[], timeout=60, transportType="stdio", description="x"),
        one(disabledTools=["x"], defaultTools=[], pythonPath="x", headersHelper="x", startupTimeoutMs=1, trust=True),
        '\ufeff{\r\n  // C:\\Users\r\n  "mcpServers": {/* "one */ "memory": {"command": "npx",\r\n'
        '"args": ["-y", "server-memory",],},},\r\n}\r\n',
    ],
    ids=["Claude Desktop", ".mcp.json", "VS Code", "settings.json", "Cline", "others' keys", "edited on Windows"],
)
def test_each_tools_file_gives_the_same_server(load, content):
    assert load(content) == [SPEC]


@pytest.mark.parametrize("off", [{"disabled": True}, {"disabled": "true"}, {"disabled": 1}, {"enabled": False}])
def test_a_disabled_server_is_left_out_even_if_it_is_broken(load, off):
    assert load({"mcpServers": {"memory": MEMORY, "off": {"command": "${ABSENT}"} | off}}) == [SPEC]


def test_a_remote_server_has_its_headers_and_transport(load):
    entry = {"type": "sse", "url": "https://a.test/x//y", "headers": {"Authorization": "Bearer ${TOKEN}"}}
    (spec,) = load({"mcpServers": {"My Server": entry}})
    assert spec == ServerSpec("My-Server", url=entry["url"], headers={"Authorization": "Bearer secret"}, sse=True)


def test_numbers_and_booleans_reach_the_child_as_they_were_written(load):
    (spec,) = load('{"servers": {"a": {"command": "x", "args": [8080, 3.10], "env": {"ON": true, "NO": null}}}}')
    assert (spec.command, spec.env) == (("x", "8080", "3.10"), {"ON": "true"})


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${TOKEN}/${env:TOKEN}/${input:token}", "secret/secret/secret"),
        ("${ABSENT:-a:-b}${TOKEN:-unused}", "a:-bsecret"),
        ("${EMPTY}${EMPTY:-filled}${ABSENT:-}", "filled"),
        ("${ABSENT:-${TOKEN}/x}", "secret/x"),
        ("${TOKEN:-${ABSENT}}", "secret"),
        ('${ABSENT:-{"a": 1}}', '{"a": 1}'),
        ("$TOKEN costs $5 {x}", "$TOKEN costs $5 {x}"),
    ],
)
def test_variables_are_expanded(load, written, meant):
    (spec,) = load(one(args=[written], env={"IT": written}))
    assert spec.command[1] == spec.env["IT"] == meant


def test_paths_are_relative_to_the_project_of_an_editors_file(load, tmp_path):
    (tmp_path / ".env").write_text("A=file\nB=file\n")
    (spec,) = load(one(cwd="sub", envFile="${workspaceFolder}/.env", env={"B": "entry"}), ".vscode/mcp.json")
    assert (spec.cwd, spec.env) == (str(tmp_path / "sub"), {"A": "file", "B": "entry"})


@pytest.mark.parametrize(
    ("slip", "right"),
    [
        ("arg", "args"), ("Env", "env"), ("header", "headers"), ("isolaton", "isolation"), ("disable", "disabled"),
        ("max_instances", "maxInstances"), ("startTimeout", "startTimeoutSeconds"), ("commands", "command"),
    ],
)  # fmt: skip
def test_a_near_miss_of_our_key_suggests_the_right_one(load, slip, right):
    with pytest.raises(StartError, match=f'"memory".*"{slip}".*Did you mean "{right}"'):
        load(one(**{slip: 1}))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (one(env={"A": "${ABSENT}"}), "ABSENT is not set"),
        (one(args="-y server"), '"args"'),
        (one(isolation="everyone"), "'session', 'caller', 'shared' or 'stateless'"),
        (one(maxInstances=0), '"maxInstances"'),
        (one(disabled="perhaps"), '"disabled"'),
        (one(url="https://a.test"), "exactly one of"),
        (one(envFile="absent.env"), "absent.env"),
        ({"mcpServers": {"a": {"url": "a.test/mcp"}}}, "http://"),
        ({"mcpServers": {"a": {"url": "http://a.test", "headers": {"A": "1\n2"}}}}, 'header "A"'),
        ({"mcpServers": {"a b": MEMORY, "a-b": MEMORY}}, "Rename one"),
        ({"mcpServers": dict.fromkeys("ab", MEMORY | {"default": True})}, "Only one"),
        ({"mcpservers": {"memory": MEMORY}}, 'Did you mean "mcpServers"'),
        ({"mcpServers": {}}, "no enabled servers"),
        ([], "has no servers"),
        ("", "not valid JSON"),
        ('{\n"mcpServers": {\n"a": {} "b": {}}}', "line 3"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "Duplicate"),
        ('{"mcpServers": {"a":\n{"command": "grep", "args": ["\\d+"]}}}', "line 2.*backslash"),
        (json.dumps(one()).encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_file(load, content, cause):
    with pytest.raises(StartError, match=f"mcp.json.*{cause}"):
        load(content)


def test_all_mistakes_are_reported_together_and_no_value_is_shown(load):
    with pytest.raises(StartError) as raised:
        load({"mcpServers": {"first": {"command": "x", "env": "secret"}, "second": {"url": "${TOKEN}"}}})
    assert "first" in str(raised.value) and "second" in str(raised.value) and "secret" not in str(raised.value)
