"""A real nginx process in front of a server."""

import contextlib
import grp
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.host import free_port, wait_for
from tests.support.targets import is_listening

CONFIGURATION = """
daemon off;
master_process off;
# Started as root, it would look for the group "nobody", which Debian lacks.
user {user} {group};
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    {http}
    server {{
        listen 127.0.0.1:{port} {ssl};
        location / {{
            proxy_pass {upstream};
            proxy_http_version 1.1;
            {directives}
        }}
        {server}
    }}
}}
"""


@contextlib.contextmanager
def nginx(upstream, directives="", *, server="", http="", certificate=None):
    """Gives its base URL. `directives` go in the location, `server` and `http` in those blocks.

    `certificate` is one of trustme's.
    """
    program = shutil.which("nginx") or pytest.skip("nginx is not on PATH")
    with tempfile.TemporaryDirectory(prefix="nginx-") as folder:
        port, path = free_port(), Path(folder, "nginx.conf")
        if certificate:
            certificate.private_key_and_cert_chain_pem.write_to_path(f"{folder}/tls.pem")
            server += "ssl_certificate tls.pem; ssl_certificate_key tls.pem;"
        fields = {"upstream": upstream, "directives": directives, "server": server, "http": http}
        fields |= {"user": pwd.getpwuid(os.getuid()).pw_name, "group": grp.getgrgid(os.getgid()).gr_name}
        path.write_text(CONFIGURATION.format(port=port, ssl="ssl" if certificate else "", **fields))
        with subprocess.Popen([program, "-p", folder, "-c", path, "-e", "stderr"]) as process:
            try:
                wait_for(lambda: process.poll() is not None or is_listening(port), what="nginx")
                assert process.poll() is None, "nginx refused its configuration"
                yield f"{'https' if certificate else 'http'}://127.0.0.1:{port}"
            finally:
                process.kill()
