"""A stdio server with no dependencies, which speaks only one era and misbehaves on request.

    plain.py old|new [QUIRK ...]

It has the tools of sample.py. It starts in milliseconds, so tests can run many.
"""

import fcntl
import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

META = "io.modelcontextprotocol/"
NEW = sys.argv[1] == "new"
QUIRKS = sys.argv[2:]
# It then asks for roots as server-filesystem does, outside any call, and writes the answers to this file.
KEEPS_ROOTS = dict(quirk.partition("=")[::2] for quirk in QUIRKS).get("keeps_roots")
INFO = {"name": "plain", "version": "1"}
CAPABILITIES = {"tools": {"listChanged": True}, "resources": {"subscribe": True}, "prompts": {}, "completions": {}}
QUESTIONS = {
    "ask": ("elicitation/create", {"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}}),
    "sample": ("sampling/createMessage", {"messages": [], "maxTokens": 1}),
    "roots": ("roots/list", {}),
}
REGION = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}

output = threading.Lock()
counter, question_ids = itertools.count(1), itertools.count(1)
answers, cancelled, listens, subscribed, tasks, told = {}, set(), {}, set(), {}, []
handshake, holding = {}, {}
reading = threading.Event()


class Refusal(Exception):
    pass


def write(text):
    with output:
        sys.stdout.write(text)
        sys.stdout.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def changed(method, params, wanted):
    if not NEW and (not params or params["uri"] in subscribed):
        send(method=method, params=params)
    for listen_id, wants in list(listens.items()):
        if wanted(wants):
            send(method=method, params=params | {"_meta": {META + "subscriptionId": listen_id}})


def ask(name, params):
    method, question = QUESTIONS[name]
    if NEW:
        if params.get("requestState") == "asked" and "it" in params.get("inputResponses", {}):
            return text(params["inputResponses"]["it"])
        requests = {"it": {"method": method, "params": question}}
        return {"resultType": "input_required", "inputRequests": requests, "requestState": "asked"}
    question_id = next(question_ids)
    answers[question_id] = queue.Queue()
    if task_id := params.get("arguments", {}).get("for_task"):
        question = question | {"_meta": {META + "related-task": {"taskId": task_id}}}
    send(id=question_id, method=method, params=question)
    reply = answers[question_id].get()
    return text(reply["result"]) if "result" in reply else text(reply["error"]["message"]) | {"isError": True}


def call_tool(request_id, params):
    name, arguments, meta = params["name"], params.get("arguments", {}), params.get("_meta", {})

    def progress(step):
        report = {"progressToken": meta["progressToken"], "progress": step, "message": "x" * arguments.get("size", 0)}
        send(method="notifications/progress", params=report)

    match name:
        case "add":
            return text(arguments["a"] + arguments["b"])
        case "echo" | "route":
            return text(arguments.get("text", arguments.get("region")))
        case "count":
            return text(next(counter))
        case "pid":
            return text(os.getpid())
        case "big":
            return text("x" * arguments["size"])
        case "steps":
            for step in range(1, arguments["count"] + 1):
                progress(step)
        case "hold":
            gate = Path(arguments["gate"])
            with open(f"{gate}.ledger", "a") as ledger:
                ledger.write(arguments.get("label", "ran") + "\n")
            for step in range(1, arguments.get("before", 1) + 1):
                progress(step)
            while not gate.exists():
                if request_id in cancelled:
                    Path(f"{gate}.cancelled").touch()
                    return None
                time.sleep(0.02)
            for step in range(arguments.get("after", 0)):
                progress(arguments.get("before", 1) + step + 1)
            return text(arguments.get("label", "released"))
        case "ask" | "sample" | "roots":
            return ask(name, params)
        case "ask_late":
            progress(1)
            while not Path(arguments["gate"]).exists():
                time.sleep(0.02)
            result = ask("ask", params)
            Path(f"{arguments['gate']}.answer").write_text(json.dumps(result))
            return result
        case "log":
            for level in ("info", "error") if not NEW or META + "logLevel" in meta else ():
                if level == "error" or meta.get(META + "logLevel") != "error":
                    send(method="notifications/message", params={"level": level, "data": f"an {level}"})
        case "touch":
            uri = arguments["uri"]
            changed(
                "notifications/resources/updated", {"uri": uri}, lambda w: uri in w.get("resourceSubscriptions", ())
            )
            changed("notifications/tools/list_changed", {}, lambda wants: wants.get("toolsListChanged"))
        case "task":
            task_id = f"task-{next(counter)}"
            tasks[task_id] = {"taskId": task_id, "status": "working"}
            return {"resultType": "task", **tasks[task_id]} if NEW else {"task": tasks[task_id]}
        case "inspect":
            return text({"env": dict(os.environ), "cwd": os.getcwd(), "handshake": handshake, "told": told})
        case _:
            return misbehave(name, request_id, arguments)
    return text("done")


def misbehave(name, request_id, arguments):
    match name:
        case "crash":
            print("the last words", file=sys.stderr, flush=True)
            os._exit(7)
        case "noise":
            write(arguments["text"] * arguments.get("times", 1))
        case "stderr":
            sys.stderr.write(arguments["text"] * arguments.get("times", 1))
            sys.stderr.flush()
        case "stop_reading":
            reading.clear()
        case "grandchild":
            return text(subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"]).pid)
        case "bytes":
            sys.stdout.buffer.write(arguments["latin1"].replace("ID", str(request_id)).encode("latin-1"))
            sys.stdout.flush()
            return None
        case "signal":
            os.kill(os.getpid(), arguments["number"])
        case "pester":
            for _ in range(arguments["times"]):
                send(id="x" * 10_000, method="ping")
            reading.clear()
        case "raw":
            write(f'{{"jsonrpc":"2.0","id":{request_id},{arguments["json"]}}}\n')
            return None
        case _:
            raise Refusal(-32602, f"Unknown tool {name}")
    return text("done")


def serve(request_id, method, params):
    if (META + "protocolVersion" in params.get("_meta", {})) != NEW:
        if "silent" in QUIRKS:
            return None
        if "fragile" in QUIRKS:
            os._exit(1)
        raise Refusal(-32022 if NEW else -32601, "Not in this era")
    match method:
        case "initialize" if "ungrateful" in QUIRKS:
            raise Refusal(-32000, f"The key {os.environ['TOKEN']} is invalid")
        case "initialize" if not NEW:
            handshake.update(params)
            capabilities = CAPABILITIES | {"logging": {}}
            return {"protocolVersion": params["protocolVersion"], "capabilities": capabilities, "serverInfo": INFO}
        case "server/discover":
            versions = ["2026-07-28"]
            return {"supportedVersions": versions, "capabilities": CAPABILITIES, "_meta": {META + "serverInfo": INFO}}
        case "subscriptions/listen":
            listens[request_id] = params["notifications"]
            acknowledged = {"notifications": params["notifications"], "_meta": {META + "subscriptionId": request_id}}
            return send(method="notifications/subscriptions/acknowledged", params=acknowledged)
        case "resources/subscribe" | "resources/unsubscribe" if not NEW:
            (subscribed.add if method == "resources/subscribe" else subscribed.discard)(params["uri"])
            return {}
        case "ping" | "logging/setLevel" if not NEW:
            return {}
        case "tools/list" if "union" in QUIRKS:
            return {"tools": [{"name": "raw", "inputSchema": {}, "outputSchema": {"anyOf": [{"type": "object"}]}}]}
        case "tools/list" if "cursor" in params:
            return {"tools": [{"name": "route", "inputSchema": REGION}]}
        case "tools/list":
            return {"tools": [{"name": "add", "inputSchema": {"type": "object"}}], "nextCursor": "more"}
        case "tools/call":
            return call_tool(request_id, params)
        case "resources/read" if params["uri"] == "test://bytes":
            return {"contents": [{"uri": "test://bytes", "blob": "AAH/"}]}
        case "resources/read":
            raise Refusal(-32602 if NEW else -32002, "Resource not found")
        case "prompts/get":
            return {"messages": [{"role": "user", "content": {"type": "text", "text": "Hello"}}]}
        case "completion/complete":
            return {"completion": {"values": [params["argument"]["value"] + "da"]}}
        case "tasks/get":
            return dict(tasks[params["taskId"]])
        case "tasks/list":
            return {"tasks": list(tasks.values())}
        case "acme/unheard":
            return {"heard": params["novel"]}
    raise Refusal(-32601, "Method not found")


def respond(request_id, method, params):
    try:
        if (result := serve(request_id, method, params)) is not None:
            hints = {"ttlMs": 5, "cacheScope": "private"} if method.endswith(("list", "read", "discover")) else {}
            send(id=request_id, result={"resultType": "complete", **hints, **result} if NEW else result)
    except Refusal as refusal:
        send(id=request_id, error={"code": refusal.args[0], "message": refusal.args[1]})


def start_up(quirk, path):
    match quirk:
        case "needs" if not Path(path).exists():
            sys.exit("a file is missing")
        case "lock":
            try:
                fcntl.flock(os.open(path, os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                sys.exit("the database is locked")
            Path(path).write_text(str(os.getpid()))
        case "ledger":
            with open(path, "a") as ledger:
                ledger.write(f"{os.getpid()}\n")
            while Path(f"{path}.hold-{len(Path(path).read_text().split())}").exists():
                time.sleep(0.02)
        case "slow" | "slow_lifespan":
            if quirk == "slow_lifespan":  # The Python SDK reads its first message before it runs the lifespan.
                sys.stdin.buffer.peek()
            time.sleep(4)


def main():
    if "stubborn" in QUIRKS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for quirk in QUIRKS:
        start_up(*quirk.partition("=")[::2])
    if "hang" not in QUIRKS:
        reading.set()
    while reading.wait() and (line := sys.stdin.readline()):
        if "echoes" in QUIRKS:
            write(f"Received: {line}")
        message = json.loads(line)
        method, params = message.get("method"), message.get("params") or {}
        if method is None and str(message["id"]).startswith("roots-"):
            with open(KEEPS_ROOTS, "a") as kept:
                kept.write(json.dumps(message.get("result", message.get("error"))) + "\n")
        elif method is None:
            answers[message["id"]].put(message)
        elif method == "notifications/cancelled":
            cancelled.add(params["requestId"])
            listens.pop(params["requestId"], None)
        elif "id" not in message:
            told.append(method)
            if KEEPS_ROOTS and method in ("notifications/initialized", "notifications/roots/list_changed"):
                send(id=f"roots-{next(question_ids)}", method="roots/list")
        elif params.get("name") in ("hold", "ask_late", *QUESTIONS):
            thread = threading.Thread(target=respond, args=(message["id"], method, params), daemon=True)
            thread.start()
            if params["name"] == "hold":
                holding[message["id"]] = thread
        else:
            respond(message["id"], method, params)
    for request_id in cancelled & holding.keys():
        holding[request_id].join(1)  # So that it notes a cancellation that came just before the end.
    while "stubborn" in QUIRKS:
        time.sleep(1)


main()
