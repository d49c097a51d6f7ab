"""The group `topologies`: a tiny call to a server in process, in each way that it can be deployed."""

from dataclasses import replace

from tests.benchmarks import contenders as c
from tests.benchmarks.edge import behind_nginx
from tests.benchmarks.forwarding import LEAST_SHARE, TWO_NODES, TWO_WORKERS, AtOneWorker, two_nodes, two_workers
from tests.benchmarks.throughput import compare
from tests.benchmarks.workloads import SESSIONS, TINY
from tests.support.targets import workers

PEERS = [c.SDK_JSON, c.TYPESCRIPT]
WORKERS_NOTE = (
    "Moorage's CPU and RSS are those of all its workers, and of Valkey where it is used. Each peer is one process. "
    f"By the host's own count, at least {LEAST_SHARE:.0%} of a row's calls went the way that it says. With two workers "
    "about half of a session's calls are forwarded, and no 2026-07-28 call is. The lead is given for each of "
    "Moorage's rows."
)
NGINX_NOTE = (
    "Every server is behind an nginx of its own, with the stack's configuration and access log, and without TLS. "
    "nginx is counted in each row's CPU and RSS, and so in the lead."
)


class InSessionAtOneWorker(AtOneWorker):
    """Opens its session at one worker. Then it calls that one, or if `forwarded` the other."""

    def __init__(self, host, era, forwarded):
        owner, other = workers(host)
        other.suspend()
        try:
            super().__init__(host.port, era)
        finally:
            other.resume()
        self._called, self._paused = (other, owner) if forwarded else (owner, other)


def on_several_workers(forwarded):
    def new_caller(host, era):
        return InSessionAtOneWorker(host, era, forwarded)

    way = "forwarded" if forwarded else "not forwarded"
    starts = {
        TWO_WORKERS: lambda _: two_workers(c.in_process(), new_caller, forwarded),
        TWO_NODES: lambda _: two_nodes(c.in_process(), forwarded),
    }
    return [replace(c.MOORAGE, title=f"Moorage, {title}, {way}", start=start) for title, start in starts.items()]


def topologies_group(plan):
    for era in plan.eras:
        ours = [replace(c.MOORAGE, title="Moorage, one worker"), *on_several_workers(forwarded=False)]
        if era == SESSIONS:
            ours += on_several_workers(forwarded=True)
        compare(plan.in_era(era), "Server in process, direct", TINY, [*ours, *PEERS], False, WORKERS_NOTE)
    proxied = [behind_nginx(each) for each in (c.MOORAGE, *PEERS)]
    compare(plan, "Server in process, through nginx", TINY, proxied, False, NGINX_NOTE)
