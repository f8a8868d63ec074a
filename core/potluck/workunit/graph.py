"""The task and evidence DAG, and the search for cycles."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

from potluck.workunit.contract import WorkContract


class Edge(TypedDict):
    source: str
    target: str
    relation: str


class Dag(TypedDict):
    nodes: list[str]
    edges: list[Edge]


def edges_of(contract: WorkContract) -> Iterator[Edge]:
    for target in contract.requires:
        yield Edge(source=contract.id, target=target, relation="requires")
    for index, evidence in enumerate(contract.evidence_requirements):
        target = f"evidence:{contract.id}:{index}:{evidence.type}"
        yield Edge(source=contract.id, target=target, relation="requires_evidence")


def dag_of(edges: Sequence[Edge]) -> Dag:
    return Dag(
        nodes=sorted({node for edge in edges for node in (edge["source"], edge["target"])}),
        edges=sorted(edges, key=lambda edge: (edge["source"], edge["target"], edge["relation"])),
    )


def cycles(graph: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """Yield cycles that share no node, each as `[a, b, a]`. Depth-first, with no recursion."""
    done: set[str] = set()
    path: dict[str, None] = {}
    pending = [iter(sorted(graph))]
    while pending:
        node = next(pending[-1], None)
        if node is None:
            pending.pop()
            if path:
                done.add(path.popitem()[0])
        elif node in path:
            cycle = [node]
            while node in path:
                cycle.append(path.popitem()[0])
                pending.pop()
            done.update(cycle)
            yield cycle[::-1]
        elif node in graph and node not in done:
            path[node] = None
            pending.append(iter(sorted(graph[node])))
