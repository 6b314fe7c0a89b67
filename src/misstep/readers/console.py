"""Spans as the OpenTelemetry Python SDK prints them: ``ConsoleSpanExporter``, or ``span.to_json()``."""

from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from misstep.readers import otel
from misstep.readers.members import concat, members
from misstep.readers.raw import Raw, Reader

_SPAN = {
    **dict.fromkeys(("name", "parent_id", "start_time", "end_time"), "VARCHAR"),
    "context": {"trace_id": "VARCHAR", "span_id": "VARCHAR"},
    "status": {"status_code": "VARCHAR", "description": "VARCHAR"},
    "attributes": "JSON",
    "events": otel.EVENTS,
    "resource": {"attributes": "JSON"},
}


def _recognises(value: dict[str, Any]) -> bool:
    match value:
        case {"context": {"trace_id": str(), "span_id": str()}, "status": {"status_code": str()}}:
            return True
    return False


def _read(records: pa.Table, con: duckdb.DuckDBPyConnection) -> Raw:
    parsed = otel.parse(records["text"], _SPAN, con)
    ours = pc.and_(
        *(pc.struct_field(parsed, path).is_valid() for path in (["context", "span_id"], ["status", "status_code"]))
    )
    span = otel.fields(parsed.filter(ours))
    context, status = otel.fields(span["context"]), otel.fields(span["status"])
    resource = otel.inherited(members(otel.fields(span["resource"])["attributes"], con))
    place = context["trace_id"], context["span_id"], span["parent_id"], span["start_time"], span["end_time"]
    spans = pa.table(
        {
            "record": records["record"].filter(ours),
            **otel.span_columns(con, *place),
            "name": span["name"],
            "status": status["status_code"],
            "error_message": status["description"],
            "attributes": concat(members(span["attributes"], con), resource),
        }
    )
    return Raw(spans, otel.plain_events(spans, span["events"], con))


READER = Reader("OpenTelemetry console", _recognises, _read)
