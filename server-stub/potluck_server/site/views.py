"""What each page shows."""

import json
from typing import Any

from potluck.seam import Tier
from potluck.text import shorten
from potluck_server import images, offers, reports, stored
from potluck_server.database import Tx
from potluck_server.site import drawings
from potluck_server.site.drawings import Node
from potluck_server.stored import ResultState

PAGE_UNITS = 50
CHART_STEPS = 200
GRAPH_NODES = 60
GRAPH_DEPTH = 4
SHOWN_CHARACTERS = 50_000
SHOWN_ROWS = 50
RECENT_SECONDS = 30 * 86400

_UNTRIED = ("returned", "void")

View = dict[str, Any]


def _progress(db: Tx) -> drawings.Chart | None:
    start = db.value("SELECT added FROM units ORDER BY number LIMIT 1")
    if start is None:
        return None
    width = max((db.now - start) / CHART_STEPS, 1e-3)
    rows = db.all(
        """SELECT MAX(decided) AS until, COUNT(*) AS closed FROM (
            SELECT decided, ROUND((decided - :start) / :width) AS step FROM results
            WHERE state = 'standing') AS standing
        GROUP BY step ORDER BY step""",
        start=start,
        width=width,
    )
    points, total = [], 0
    for row in rows:
        total += row.closed
        points.append((max(row.until, start), float(total)))
    return drawings.steps(points, start, db.now, from_zero=True)


def overview(db: Tx) -> View:
    recent = db.all(
        """SELECT r.unit, r.decided, r.reason, r.score, u.outcome, v.name FROM results r
        JOIN units u ON u.id = r.unit JOIN volunteers v ON v.id = r.volunteer
        WHERE r.state = 'standing' ORDER BY r.decided DESC LIMIT 10"""
    )
    counts = db.one(
        """SELECT COUNT(*) AS units, COUNT(standing) AS answered,
            COUNT(CASE WHEN conditionals > 0 THEN 1 END) AS conditional FROM units
        WHERE state NOT IN ('withdrawn', 'retired')"""
    )
    return {
        "counts": counts,
        "census": reports.census(db),
        "working": reports.working(db),
        "chart": _progress(db),
        "recent": recent,
        "leaders": leaders(db, 10)["leaders"],
    }


def leaders(db: Tx, most: int = 200) -> View:
    rows = reports.volunteers(db, most)
    return {"leaders": [row for row in rows if row["credit"] or row["results"]]}


def units(db: Tx, text: str, state: str, after: int) -> View:
    rows = reports.find_units(db, text, state, after, PAGE_UNITS + 1)
    return {
        "rows": rows[:PAGE_UNITS],
        "next": rows[PAGE_UNITS - 1].number if len(rows) > PAGE_UNITS else None,
        "text": text,
        "state": state,
        "states": list(stored.UnitState),
    }


_BELOW = """SELECT u.id, u.state, e.relation FROM units u JOIN (
    SELECT needs AS id, 'dependency' AS relation FROM deps WHERE unit = :id UNION
    SELECT a.needs, 'assumed' FROM results r JOIN assumptions a ON a.result = r.lease
    WHERE r.unit = :id AND r.state IN ('conditional', 'standing')) e ON e.id = u.id
    ORDER BY u.number LIMIT :most"""
_ABOVE = """SELECT id, state FROM units WHERE id IN (
    SELECT unit FROM deps WHERE needs = :id UNION
    SELECT r.unit FROM assumptions a JOIN results r ON r.lease = a.result
    WHERE a.needs = :id AND r.state IN ('conditional', 'standing')) ORDER BY number LIMIT :most"""


def _graph(db: Tx, root: Node) -> list[drawings.Placed]:
    nodes: list[Node] = []
    stack, opened = [root], set()
    while stack and len(nodes) < GRAPH_NODES:
        nodes.append(node := stack.pop())
        if node.depth < GRAPH_DEPTH and node.id not in opened:
            opened.add(node.id)
            below = {row.id: row for row in db.all(_BELOW, id=node.id, most=GRAPH_NODES)}
            stack += [Node(r.id, r.state, node.depth + 1, r.relation) for r in below.values()][::-1]
    return drawings.outline(nodes) if len(nodes) > 1 else []


def _text(data: bytes) -> str:
    return shorten(data[: 4 * SHOWN_CHARACTERS].decode(errors="replace"), SHOWN_CHARACTERS)


def unit(db: Tx, unit_id: str) -> View | None:
    if (row := stored.unit_row(db, unit_id)) is None:
        return None
    problem = stored.admitted_unit(db, unit_id)
    results = reports.full_results(db, unit_id, *stored.PUBLISHED)
    records = [reports.result_record(result) for result in results]
    scores = sorted((r.score, r.received) for r in results if r.score is not None)
    standing = next((r for r in results if r.state == ResultState.STANDING), None)
    files = stored.files_of(standing) if standing else {}
    spec = problem.statement or json.dumps(problem.spec, indent=1, ensure_ascii=False)
    tried = [a for a in reports.attempts(db, unit_id) if a.tokens or a.state not in _UNTRIED]
    chart = None
    if row.tier == Tier.SCORED:
        points = [(max(when, row.added), score) for score, when in scores]
        chart = drawings.steps(points, row.added, db.now, from_zero=False)
    return {
        "row": row,
        "statement": shorten(spec, SHOWN_CHARACTERS),
        "standing": next((r for r in records if r.state is ResultState.STANDING), None),
        "conditional": [r for r in records if r.state is ResultState.CONDITIONAL][:SHOWN_ROWS],
        "history": records[::-1][:SHOWN_ROWS] if row.tier != Tier.VERIFIED else [],
        "files": {name: _text(data) for name, data in list(files.items())[:20]},
        "votes": len(stored.results_of(db, unit_id, ResultState.VOTE)),
        "chart": chart,
        "graph": _graph(db, Node(row.id, row.state, 0, "")),
        "needed_by": db.all(_ABOVE, id=unit_id, most=SHOWN_ROWS),
        "attempts": tried[::-1][:SHOWN_ROWS],
        "lessons": offers.notes(db, unit_id)[0],
    }


def join(db: Tx) -> View:
    """Each volunteer's cost is their own word, so the middle one is shown, not the mean."""
    rows = db.all(
        """SELECT SUM(l.usd) AS usd, COUNT(CASE WHEN r.state = 'standing' THEN 1 END) AS results
        FROM leases l LEFT JOIN results r ON r.lease = l.id
        WHERE l.started > :since GROUP BY l.volunteer""",
        since=db.now - RECENT_SECONDS,
    )
    costs = sorted(row.usd / row.results for row in rows if row.results and row.usd)
    return {
        "project": reports.project(db),
        "images": images.needed(db),
        "key": db.fact("signing key"),
        "cost": costs[len(costs) // 2] if costs else None,
        "paying": len(costs),
        "results": sum(row.results for row in rows),
    }
