"""Stores for the dashboard and the report, small enough to count by hand."""

import json

import misstep
from tests.awkward_runs import MARKUP, call, span

DAY = 86_400
TENANT = f"o'brien | {MARKUP} 客户"
TOOL = "<b>pay</b>|'$x$'"


def two_days(folder):
    """Two days of twenty runs, with v2 released for the second. Runs time out: two on the first, twelve on the second.

    Even runs belong to acme, and odd ones to a tenant whose name, like the tool's and the error, is markup.
    """
    records = []
    for day, failures in enumerate((2, 12)):
        for number in range(20):
            run, start = f"run'{day}<{number:02}>", day * DAY + number * 60
            error = f"timed out {MARKUP}" if number < failures else None
            facts = {"agent.version": f"v{day + 1}", "tenant.id": TENANT if number % 2 else "acme", "task.id": number}
            records += [
                span(run, "root", None, "agent", start, 3, error, **facts),
                call(run, "pay", "root", TOOL, {"amount": 5}, None if error else "paid", start + 1, 1, error),
            ]
    return _load(folder, records)


def bare(folder, status="ok"):
    """Three runs with no task, clock or content."""
    return _load(folder, [{"trace_id": f"r{n}", "span_id": "a", "name": "agent", "status": status} for n in range(3)])


def _load(folder, records):
    (folder / "runs.jsonl").write_text("\n".join(map(json.dumps, records)))
    return misstep.load(folder / "runs.jsonl", folder / "store")
