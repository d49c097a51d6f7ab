"""The stack's nginx in front of a contender: the files of nginx/ and their entry point, moved out of the container."""

import contextlib
import grp
import os
import re
import shlex
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from tests.benchmarks import contenders as c
from tests.benchmarks.scrape import confirm
from tests.support.host import ROOT, free_port

SOURCE = ROOT / "nginx"


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def lay_out(folder, port, upstream_port):
    """`folder` stands for both /etc/nginx and /tmp."""
    for source in [*SOURCE.glob("*.conf"), SOURCE / "entrypoint.sh"]:
        text = re.sub("/etc/nginx/|/tmp/", f"{folder}/", source.read_text())
        (folder / source.name).write_text(text.replace("listen 8080;", f"listen 127.0.0.1:{port};"))
    listens = re.findall(r"(?m)^\s*listen (.*);", (folder / "nginx.conf").read_text())
    confirm(listens == [f"127.0.0.1:{port}"], f"nginx would listen on {listens}, and only loopback is meant")
    (folder / "version").write_text("bench")
    # The real one follows the service's containers by name.
    write_script(folder / "upstream.sh", "")
    (folder / "upstream.conf").write_text(f"server 127.0.0.1:{upstream_port} max_fails=0;")
    # Started as root, its workers would become a user who cannot enter the folder.
    user = ["-g", f"user root {grp.getgrgid(os.getgid()).gr_name};"] if os.geteuid() == 0 else []
    command = [shutil.which("nginx"), "-p", str(folder), "-c", "nginx.conf", "-e", "stderr", *user]
    write_script(folder / "nginx", f'exec {shlex.join(command)} "$@"')


def behind_nginx(contender):
    @contextlib.contextmanager
    def start(served):
        with contender.start(served) as running, tempfile.TemporaryDirectory() as folder:
            port = free_port()
            lay_out(Path(folder), port, running.port)
            path = f"PATH={folder}{os.pathsep}{os.environ['PATH']}"
            with c.peer("env", path, "bash", f"{folder}/entrypoint.sh", port=port) as edge:
                yield replace(running, port=port, processes=running.processes + edge.processes, edge=edge.processes)

    return replace(contender, start=start)
