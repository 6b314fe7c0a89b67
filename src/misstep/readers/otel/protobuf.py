"""OTLP as protobuf, turned into OTLP/JSON one resource at a time.

A file is either export requests end to end, or, as the Collector's file exporter writes them, each behind a
4-byte big-endian length and perhaps compressed.
"""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa

from misstep.readers.framing import CUT_SHORT, MAX_RECORD_BYTES
from misstep.readers.otel.otlp import UNREADABLE

#: The tags of the length-delimited fields 1 and 2. A request has only field 1, once for each resource.
_FIRST, _SECOND = b"\x0a", b"\x12"
_ZSTD = b"\x28\xb5\x2f\xfd"
_DAMAGED = "not a valid OTLP protobuf message"


def sniff(head: bytes) -> bool:
    framed = int.from_bytes(head[:4]) <= MAX_RECORD_BYTES and (_is_request(head[4:]) or head[4:8] == _ZSTD)
    return _is_request(head) or framed


def _is_request(head: bytes) -> bool:
    stream = io.BytesIO(head)
    # Text can begin with line breaks, which are 0x0a too, but has no 0x12.
    return stream.read(1) == _FIRST and _varint(stream) > 0 and stream.read(1) in (_FIRST, _SECOND) and _SECOND in head


def records(stream: BinaryIO) -> Iterator[bytes]:
    # A length that began with 0x0a would be over 160 MB, which no exporter sends at once.
    if (first := stream.read(1)) == _FIRST:
        yield from _resources(stream, first)
        return
    while length := first + stream.read(4 - len(first)):
        first, size = b"", int.from_bytes(length)
        if size > MAX_RECORD_BYTES:
            yield _unreadable(_DAMAGED)
            return
        frame = stream.read(size)
        yield from _frame(frame) if len(length) == 4 and len(frame) == size else [_unreadable(CUT_SHORT)]


def _frame(frame: bytes) -> Iterator[bytes]:
    try:
        frame = pa.input_stream(pa.py_buffer(frame), "zstd").read() if frame.startswith(_ZSTD) else frame
    except OSError:
        yield _unreadable(_DAMAGED)
    else:
        yield from [frame] if frame.startswith(b"{") else _resources(io.BytesIO(frame[1:]), frame[:1])


def _resources(stream: BinaryIO, tag: bytes) -> Iterator[bytes]:
    while tag:
        if tag != _FIRST or (size := _varint(stream)) > MAX_RECORD_BYTES:
            yield _unreadable(_DAMAGED)
            return
        message = stream.read(max(size, 0))
        yield _as_json(message) if len(message) == size else _unreadable(CUT_SHORT)
        tag = stream.read(1)


def _varint(stream: BinaryIO) -> int:
    """-1 if the stream ends first."""
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := stream.read(1)):
            return -1
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            break
    return value


def _unreadable(reason: str) -> bytes:
    return msgspec.json.encode({UNREADABLE: reason})


def _as_json(message: bytes) -> bytes:
    """Nothing in a message says which signal it is, but only a span begins with a trace id."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs
    from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

    try:
        traces = ResourceSpans.FromString(message)
        if all(len(span.trace_id) == 16 for scope in traces.scope_spans for span in scope.spans):
            return msgspec.json.encode({"resourceSpans": [_fields(traces)]})
    except DecodeError:
        pass
    try:
        return msgspec.json.encode({"resourceLogs": [_fields(ResourceLogs.FromString(message))]})
    except DecodeError:
        return _unreadable(_DAMAGED)


def _fields(message: Any) -> dict[str, Any]:
    """As ``json_format.MessageToDict``, at several times its speed and with ids in hex."""
    found: dict[str, Any] = {}
    for field, value in message.ListFields():
        name = field.json_name
        if name == "attributes":
            found[name] = [{"key": pair.key, "value": _fields(pair.value)} for pair in value]
        elif field.message_type is None:
            found[name] = (
                value.hex() if isinstance(value, bytes) else list(value) if hasattr(value, "append") else value
            )
        else:
            found[name] = _fields(value) if hasattr(value, "ListFields") else [_fields(item) for item in value]
    return found
