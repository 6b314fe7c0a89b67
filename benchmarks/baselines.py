"""What a load is measured against: ``python baselines.py floor|pandas spans|chats FOLDER OUT.parquet``."""

import json
import sys
from pathlib import Path

COLUMNS = {
    "spans": {
        **dict.fromkeys(("trace_id", "span_id", "parent_id", "name", "kind", "status"), "varchar"),
        **dict.fromkeys(("start", "end"), "double"),
        **dict.fromkeys(("attrs", "input", "output", "events"), "json"),
    },
    "chats": {"task_id": "bigint", "trial": "bigint", "reward": "double", "info": "json", "traj": "json"},
}


def floor(shape, folder, out):
    """DuckDB's bare copy with an explicit schema: no checks, no redaction, no diagnosis."""
    import duckdb

    duckdb.connect().execute(f"copy (from read_ndjson('{folder}/*.jsonl', columns = {COLUMNS[shape]})) to '{out}'")


def pandas(shape, folder, out):
    """What a careful analyst would write: parse, pick out the useful fields, drop repeats, save. No redaction."""
    import pandas as pd

    rows = []
    for path in sorted(Path(folder).glob("*.jsonl")):
        with path.open(encoding="utf-8") as lines:
            for line in lines:
                rows += (span_rows if shape == "spans" else chat_rows)(json.loads(line))
    frame = pd.DataFrame(rows).drop_duplicates(["trace_id", "span_id"])
    if "start" in frame:
        frame["started_at"] = pd.to_datetime(frame.pop("start"), unit="s", utc=True)
    frame.to_parquet(out)


def span_rows(span):
    attrs = span.get("attrs") or {}
    sent = (
        attrs.pop("gen_ai.input.messages", None) or attrs.pop("gen_ai.tool.call.arguments", None) or span.get("input")
    )
    received = (
        attrs.pop("gen_ai.output.messages", None) or attrs.pop("gen_ai.tool.call.result", None) or span.get("output")
    )
    yield {
        **{name: span.get(name) for name in ("trace_id", "span_id", "parent_id", "name", "status", "start")},
        "duration_ms": (span["end"] - span["start"]) * 1000 if span.get("end") else None,
        "kind": span.get("kind") or attrs.get("gen_ai.operation.name"),
        "tool": attrs.get("gen_ai.tool.name"),
        "model": attrs.get("gen_ai.request.model"),
        "input_tokens": attrs.get("gen_ai.usage.input_tokens"),
        "output_tokens": attrs.get("gen_ai.usage.output_tokens"),
        "error_type": attrs.get("error.type"),
        "input": json.dumps(sent) if sent else None,
        "output": json.dumps(received) if received else None,
        "attributes": json.dumps(attrs),
    }


def chat_rows(run):
    for index, message in enumerate(run["traj"]):
        yield {
            "trace_id": f"{run['task_id']}:{run['trial']}",
            "span_id": index,
            "reward": run["reward"],
            "role": message["role"],
            "tool": message.get("name"),
            "content": message.get("content"),
            "calls": json.dumps(message["tool_calls"]) if message.get("tool_calls") else None,
        }


if __name__ == "__main__":
    {"floor": floor, "pandas": pandas}[sys.argv[1]](*sys.argv[2:])
