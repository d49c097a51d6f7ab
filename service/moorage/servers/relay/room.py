"""Which of a pool's instances can give way."""

import time
from collections import Counter
from collections.abc import Hashable

from moorage.protocol.session import Session
from moorage.servers.relay.instance import Instance

Instances = dict[Hashable, Instance]


def caller_of(key: Hashable) -> str | None:
    return key.caller if isinstance(key, Session) else key if isinstance(key, str) else None


def last_used(instance: Instance) -> float:
    sessions = instance.dialect.sessions() if instance.dialect else []
    return max([instance.active, *(session.active for session in sessions)])


def idle_for(instances: Instances, seconds: float) -> list[Instance]:
    since = time.monotonic() - seconds
    return [
        instance
        for instance in instances.values()
        if instance.active < since and instance.dialect and not instance.dialect.in_use()
        if last_used(instance) < since
    ]


def surplus_of_greediest(instances: Instances, cap: int, asker: str | None) -> list[Instance]:
    """The quiet instances of a caller that holds most of them, and so would otherwise shut the others out."""
    held = Counter(map(caller_of, instances))
    ((greediest, count),) = held.most_common(1)
    if count <= cap / 2 or count < held[asker] + 2:
        return []
    return [
        instance
        for key, instance in instances.items()
        if caller_of(key) == greediest and not any(job.call for job in instance.jobs.values())
    ]
