"""Finds cycles in a directed graph. Nothing here recurses, as import chains can be very long."""

from collections import deque
from collections.abc import Iterator, Mapping, Set

Graph = Mapping[str, Set[str]]


def tangles(graph: Graph) -> list[set[str]]:
    """The groups of two or more nodes that all reach each other, by Tarjan's algorithm."""
    order: dict[str, int] = {}
    lowest: dict[str, int] = {}  # Only for nodes that are in no group yet.
    open_nodes: list[str] = []
    trail: list[tuple[str, Iterator[str]]] = []
    groups = []

    def enter(node: str) -> None:
        order[node] = lowest[node] = len(order)
        open_nodes.append(node)
        trail.append((node, iter(graph.get(node, ()))))

    for start in graph:
        if start not in order:
            enter(start)
        while trail:
            node, successors = trail[-1]
            if (unseen := next((other for other in successors if other not in order), None)) is not None:
                enter(unseen)
                continue
            trail.pop()
            lowest[node] = min(lowest[other] for other in (node, *graph.get(node, ())) if other in lowest)
            if lowest[node] == order[node]:
                group = set()
                while node in lowest:
                    group.add(member := open_nodes.pop())
                    del lowest[member]
                if len(group) > 1:
                    groups.append(group)
    return groups


def shortest_cycle(graph: Graph, group: Set[str]) -> list[str]:
    """The shortest way from a tangle's first node back to it. That node is at both ends."""
    start = min(group)
    reached_from: dict[str, str] = {}
    waiting = deque([start])
    while start not in reached_from:
        node = waiting.popleft()
        for other in sorted(graph[node]):
            if other in group and other != node and other not in reached_from:
                reached_from[other] = node
                waiting.append(other)
    cycle = [start, reached_from[start]]
    while cycle[-1] != start:
        cycle.append(reached_from[cycle[-1]])
    return cycle[::-1]
