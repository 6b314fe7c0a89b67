"""Traces as Jaeger's UI downloads them and its query API returns them."""

from datetime import UTC, datetime, timedelta
from typing import Any

from misstep.readers.otel.bulk import describes_the_sdk
from misstep.readers.raw import Rows, record_by_record

_EPOCH = datetime.fromtimestamp(0, UTC)


def _recognises(value: dict[str, Any]) -> bool:
    match value:
        case {"data": [{"traceID": _, "spans": list()}, *_]} | {"traceID": _, "spans": [{"operationName": _}, *_]}:
            return True
    return False


def _convert(value: dict[str, Any], rows: Rows) -> None:
    for trace in value.get("data", [value]):
        for span in trace["spans"]:
            process = span.get("process") or (trace.get("processes") or {}).get(span.get("processID"), {})
            resource = {"service.name": process.get("serviceName"), **_tags(process.get("tags"))}
            ids = {"trace_id": span.get("traceID") or trace["traceID"], "span_id": span["spanID"]}
            rows.span(
                **ids,
                parent_id=_parent(span, ids["trace_id"]),
                name=span.get("operationName"),
                started_at=_time(span.get("startTime")),
                duration_ms=None if span.get("duration") is None else float(span["duration"]) / 1000,
                attributes={key: item for key, item in resource.items() if not describes_the_sdk(key)}
                | _tags(span.get("tags")),
            )
            for place, log in enumerate(span.get("logs") or ()):
                fields = _tags(log.get("fields"))
                name = fields.pop("event", "log")
                rows.event(**ids, event_id=place, type=name, occurred_at=_time(log.get("timestamp")), attributes=fields)


def _parent(span: dict[str, Any], trace_id: str) -> str | None:
    """``FOLLOWS_FROM`` is also how a link is written, so it counts only where there is no ``CHILD_OF``."""
    references = [one for one in span.get("references") or () if one.get("traceID", trace_id) == trace_id]
    references.sort(key=lambda reference: reference.get("refType") != "CHILD_OF")
    return references[0]["spanID"] if references else span.get("parentSpanID") or None


def _tags(tags: list[dict[str, Any]] | None) -> dict[str, Any]:
    return {str(tag["key"]): tag.get("value") for tag in tags or ()}


def _time(microseconds: Any) -> datetime | None:
    return _EPOCH + timedelta(microseconds=int(microseconds)) if microseconds else None


READER = record_by_record("Jaeger", _recognises, _convert)
