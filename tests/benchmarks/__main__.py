"""Measures Moorage beside its peers, in one run, and prints Markdown tables."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
from importlib.metadata import version

from tests.benchmarks import network
from tests.benchmarks.chaos import chaos_group
from tests.benchmarks.cluster import cluster_group
from tests.benchmarks.connect import connect_group
from tests.benchmarks.growth import growth_group
from tests.benchmarks.install import install_peers
from tests.benchmarks.latency import latency_group
from tests.benchmarks.overhead import overhead_group
from tests.benchmarks.plan import CHOICES, Plan
from tests.benchmarks.soak import soak_group
from tests.benchmarks.sse import sse_group
from tests.benchmarks.start import start_group
from tests.benchmarks.stdio import stdio_group
from tests.benchmarks.styles import styles_group
from tests.benchmarks.throughput import child_group, extremes_group, python_group, remote_group
from tests.benchmarks.topologies import topologies_group
from tests.support.node import NodeUnavailable

GROUPS = {
    "python": python_group,
    "styles": styles_group,
    "child": child_group,
    "remote": remote_group,
    "sse": sse_group,
    "extremes": extremes_group,
    "latency": latency_group,
    "start": start_group,
    "connect": connect_group,
    "stdio": stdio_group,
    "cluster": cluster_group,
    "topologies": topologies_group,
    "growth": growth_group,
    "overhead": overhead_group,
    "soak": soak_group,
    # Last, as a failure ends the run.
    "chaos": chaos_group,
}
NEEDED_BY = {"valkey-server": ["cluster", "topologies", "chaos"], "nginx": ["topologies"]}
ALL = [*GROUPS, "builtin"]
DEFAULT = [group for group in ALL if group != "soak"]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    groups = f"{', '.join(ALL)}; by default all but soak, which takes {Plan.soak_seconds / 60:g} minutes"
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=groups)
    parser.add_argument("--quick", action="store_true", help="one short round: shows that it works, not how fast")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="NAME",
        choices=[name for names in CHOICES.values() for name in names],
        help="measure only this server, workload or era, and may be repeated: %(choices)s",
    )
    parser.add_argument("--seed", type=int, default=1, help="for the group chaos; %(default)s by default")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.groups) - set(ALL):
        parser.error(f"There is no group {unknown.pop()!r}. Choose from {', '.join(ALL)}.")
    return arguments


def measure(groups, arguments):
    plan = (Plan.quick if arguments.quick else Plan)(frozenset(arguments.only), arguments.seed)
    node = subprocess.check_output(["node", "--version"], text=True).strip()
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, Node {node}, "
        f"mcp {version('mcp')}, FastMCP {version('fastmcp')}. Medians of {plan.rounds} interleaved rounds, "
        f"or {plan.repeats} for connecting and start-up, with every answer checked. "
        "CPU and RSS are summed over a server's own processes, without a bridged child. "
        "RSS is read after a round. A worker's peak is the most that any one of those processes has held. "
        "Moorage's lead is the peer's cost divided by Moorage's."
    )
    if not network.only_loopback():
        print("\nsupergateway is left out: it listens on every interface, and `unshare --net` does not work here.")
    for group in groups:
        GROUPS[group](plan)


def prepare(groups):
    for program, needy in NEEDED_BY.items():
        if set(needy) & set(groups) and not shutil.which(program):
            sys.exit(f"{program} is not on PATH. Install it, or name groups other than {', '.join(needy)}.")
    if groups == ["chaos"]:
        return
    if not shutil.which("wrk"):
        sys.exit("The benchmark needs wrk on PATH. Debian and Homebrew have it under that name.")
    try:
        install_peers()
    except NodeUnavailable as reason:
        sys.exit(str(reason))


def run(*command):
    if status := subprocess.run(command).returncode:
        sys.exit(status)


def main():
    arguments = parse_arguments()
    chosen = arguments.groups or DEFAULT
    groups = [group for group in GROUPS if group in chosen]
    if arguments.isolated:
        network.raise_loopback()
        measure(groups, arguments)
        return
    if groups:
        # Installing needs the network, which the measurements then do without.
        prepare(groups)
        if network.can_isolate():
            run(*network.UNSHARE, sys.executable, "-m", "tests.benchmarks", "--isolated", *sys.argv[1:])
        else:
            measure(groups, arguments)
    if "builtin" in chosen:
        print(flush=True)
        run(sys.executable, "-m", "tests.benchmarks.builtin", *(["--quick"] if arguments.quick else []))


if __name__ == "__main__":
    main()
