"""Hand-checkable records in the plainest home-made shape."""

import json

START = 1_798_416_000  # 2026-12-28T00:00:00Z


def span(trace_id, span_id, at=0, *, parent="root", seconds=1, status="ok", **attrs):
    parent_id = None if span_id == "root" else parent
    times = {"start": START + at, "end": None if seconds is None else START + at + seconds}
    fields = {"trace_id": trace_id, "span_id": span_id, "parent_id": parent_id, "name": span_id, "status": status}
    return {**fields, **times, "attrs": attrs}


def tool(trace_id, span_id, at=0, *, arguments=None, result="fine", **fields):
    attrs = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "look_up",
        "gen_ai.tool.call.arguments": arguments or {"key": 1},
        "gen_ai.tool.call.result": result,
    }
    return span(trace_id, span_id, at, **attrs, **fields)


def run(trace_id, at=0, *, fails=False, result="fine", **root_attrs):
    """Three spans: a model call of 100 tokens, a tool call, and the root last, as recorders write them."""
    usage = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}
    status = "error" if fails else "ok"
    return [
        span(trace_id, "model", at + 1, **usage),
        tool(trace_id, "tool", at + 2, status=status, result="TimeoutError: no reply" if fails else result),
        span(trace_id, "root", at, seconds=4, status=status, **{"gen_ai.operation.name": "invoke_agent"}, **root_attrs),
    ]


def runs(count, prefix="run"):
    return [one for n in range(count) for one in run(f"{prefix}-{n}", 10 * n, fails=n % 4 == 0)]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def tables(bench):
    """Everything that a store shows, but for where it was read from."""
    return {
        "spans": bench.rows("from spans order by all"),
        "events": bench.rows("from events order by all"),
        "traces": bench.rows("select * exclude (source_file) from traces order by all"),
        "findings": bench.rows("from findings order by all"),
        "failures": bench.rows("from failures order by all"),
    }


def every_byte(folder):
    """What is in a folder's files, with Parquet decompressed as well."""
    import pyarrow.parquet as pq

    files = [path for path in folder.rglob("*") if path.is_file()]
    decoded = [str(pq.ParquetFile(path).read().to_pylist()).encode() for path in files if path.suffix == ".parquet"]
    return b"\n".join([*(path.read_bytes() for path in files), *decoded])
