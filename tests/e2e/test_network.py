"""One public URL with a path prefix, an IP allow-list and OAuth, behind nginx."""

import re

import httpx2
import pytest

from tests.e2e.calls import post
from tests.e2e.stack import checkout, run
from tests.support.client import Client, bearer

PUBLIC_URL = "https://mcp.example.com/team/tools"
HOST = {"Host": "mcp.example.com"}
ISSUER = "https://localhost/issuer"
ALLOWED, BALANCER = "203.0.113.7", "198.51.100.0/24"


@pytest.fixture(scope="module")
def stack(docker):
    with checkout() as stack:
        stack.set(MOORAGE_PUBLIC_URL=PUBLIC_URL, MOORAGE_OAUTH_ISSUER=ISSUER)
        stack.up()
        yield stack


def test_the_public_url_names_nginxs_server_and_the_printed_addresses(stack):
    assert 'server_name "mcp.example.com";' in stack.shell("nginx", "nginx -T").stdout
    assert [line.split()[6] for line in stack.lines] == [f"{PUBLIC_URL}/mcp"]
    assert f"{PUBLIC_URL}/console" in stack.printed


def test_calls_and_the_sse_endpoint_are_under_the_prefix(stack):
    with Client("sessions", f"{stack.url}/team/tools", headers=HOST | bearer(stack.key)) as client:
        assert "3" in client.tool("add", a=1, b=2)
    with httpx2.stream("GET", f"{stack.url}/team/tools/sse", headers=HOST | bearer(stack.key)) as stream:
        endpoint = next(line for line in stream.iter_lines() if line.startswith("data:"))
    assert "/team/tools/messages" in endpoint


def test_oauth_metadata_loads_where_a_401_points_and_where_rfc_9728_has_it(stack):
    refused = post(f"{stack.url}/team/tools", "add", headers=HOST)
    assert refused.status_code == 401
    named = re.search(r'resource_metadata="https://mcp.example.com(/[^"]+)"', refused.headers["www-authenticate"])[1]

    for path in (named, "/.well-known/oauth-protected-resource/team/tools/mcp"):
        metadata = httpx2.get(stack.url + path, headers=HOST).json()
        assert (metadata["resource"], metadata["authorization_servers"]) == (f"{PUBLIC_URL}/mcp", [ISSUER])


def address_of(stack, service, network):
    return stack.inspect(service)["NetworkSettings"]["Networks"][f"{stack.project}_{network}"]["IPAddress"]


def test_forwarded_addresses_count_only_from_nginx_and_the_proxies_named_in_front_of_it(stack):
    def status(network, url, forwarded):
        """Of a request from a new container on that network."""
        headers = ["Host: localhost", f"X-Forwarded-For: {forwarded}"]
        curl = ["--silent", "--noproxy", "*", "--output", "/dev/null", "--write-out", "%{http_code}", url]
        curl += [option for header in headers for option in ("--header", header)]
        return run("docker", "run", "--rm", "--network", network, "--entrypoint", "curl", "moorage-nginx", *curl).stdout

    # An allowed address gets as far as the check of its key.
    admitted, refused = "401", "403"
    default = f"{stack.project}_default"
    # Valkey's address stands in for a load balancer's, since it stays while the other containers are replaced.
    balancer = f"container:{stack.container('valkey')}"
    proxies = f"{BALANCER},{address_of(stack, 'valkey', 'default')}"
    stack.up(f"MOORAGE_ALLOWED_IPS={ALLOWED}", f"MOORAGE_TRUSTED_PROXIES={proxies}")
    nginx = f"http://{address_of(stack, 'nginx', 'default')}:8080/mcp"

    assert status(balancer, nginx, ALLOWED) == admitted
    assert status(balancer, nginx, f"{ALLOWED}, 198.51.100.9") == admitted
    assert status(balancer, nginx, f"{ALLOWED}, 203.0.113.8") == refused
    assert status(default, nginx, ALLOWED) == refused
    assert status(default, f"http://{address_of(stack, 'service', 'default')}:3000/mcp", ALLOWED) == refused
    assert status("host", f"http://{address_of(stack, 'service', 'edge')}:3000/mcp", ALLOWED) == refused
