"""One small run, written in the ways that exporters and their users write it."""

import base64
import gzip
import json
import re

import pyarrow as pa
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import misstep
from misstep.readers import otlp_proto

TRACE, ROOT, MODEL = "5b8efff798038103d269b633813fc60c", "eee19b7ec3c1b174", "0ee19b7ec3c1b173"
START_NS = 1_798_416_000_123_456_789


def pairs(**values):
    return [{"key": key.replace("__", "."), "value": value} for key, value in values.items()]


def request(write_id=str):
    def span(span_id, name, **fields):
        times = {"startTimeUnixNano": str(START_NS), "endTimeUnixNano": str(START_NS + 1_500_000)}
        return {"traceId": write_id(TRACE), "spanId": write_id(span_id), "name": name, **times, **fields}

    nested = {
        "kvlistValue": {"values": pairs(n={"arrayValue": {"values": [{"intValue": "-1"}, {"boolValue": False}]}})}
    }
    usage = pairs(gen_ai__usage__input_tokens={"intValue": "12"}, heat={"doubleValue": 0.5}, nested=nested, unset={})
    spans = [
        span(ROOT, "invoke_agent helper"),
        span(MODEL, "chat m", parentSpanId=write_id(ROOT), attributes=usage, status={"code": 2, "message": "trace_id"}),
    ]
    resource = {"attributes": pairs(service__version={"stringValue": "v1"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def logs(write_id=str):
    said = {"kvlistValue": {"values": pairs(content={"stringValue": "你好"})}}
    ids = {"traceId": write_id(TRACE), "spanId": write_id(MODEL), "timeUnixNano": str(START_NS)}
    records = [{**ids, "body": said, "attributes": pairs(event__name={"stringValue": "gen_ai.user.message"})}]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [*records, {"body": {"stringValue": "started"}}]}]}]}


def in_base64(id_):
    return base64.b64encode(bytes.fromhex(id_)).decode()


def messages():
    return ParseDict(request(in_base64), TracesData()), ParseDict(logs(in_base64), LogsData())


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def framed(*frames):
    return b"".join(len(frame).to_bytes(4) + frame for frame in frames)


PLAIN = lines(request(), logs())
BINARY = [message.SerializeToString() for message in messages()]
VARIANTS = {
    "plain": PLAIN,
    "logs first, among metrics": lines({"resourceMetrics": []}, logs(), {"resourceSpans": []}, request()),
    "upper-case ids": lines(request(str.upper), logs(str.upper)),
    "numbers": re.sub(rb'"(-?\d+)"', rb"\1", PLAIN),
    "before 0.19": PLAIN.replace(b"scopeS", b"instrumentationLibraryS").replace(b"scopeL", b"instrumentationLibraryL"),
    "Tempo": PLAIN.replace(b"resourceSpans", b"batches"),
    "in an envelope": lines({"trace": request()}, {"result": logs()}),
    "indented array with a BOM": json.dumps([request(), logs()], indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
    "protobuf's JSON": lines(*map(MessageToDict, messages())),
    "protobuf's field names": lines(*(MessageToDict(one, preserving_proto_field_name=True) for one in messages())),
    "protobuf": b"".join(BINARY),
    "protobuf, gzipped": gzip.compress(b"".join(BINARY)),
    "framed": framed(*BINARY),
    "framed and compressed": framed(*(pa.compress(one, "zstd", asbytes=True) for one in (BINARY[0], lines(logs())))),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_otlp_however_it_is_written(tmp_path, variant):
    (file := tmp_path / "export").write_bytes(VARIANTS[variant])
    bench = misstep.load(file)

    [(*call, attributes)] = bench.rows("""
        select trace_id, span_id, parent_id, epoch_us(started_at), duration_ms, status, error_message, input_tokens,
            input, attributes
        from spans where kind = 'model'""")
    asked = '[{"role":"user","content":"你好"}]'
    assert call == [TRACE, MODEL, ROOT, START_NS // 1000, 1.5, "error", "trace_id", 12, asked]
    assert json.loads(attributes) == {
        "gen_ai.usage.input_tokens": 12,
        "heat": 0.5,
        "nested": {"n": [-1, False]},
        "service.version": "v1",
    }
    assert bench.rows("select version, span_count from traces") == [("v1", 2)]
    assert bench.rows("from rejects") == []


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (BINARY[0] + BINARY[0][:-9], "ends in the middle"),
        (framed(BINARY[0], BINARY[0])[:-9], "ends in the middle"),
        (framed(BINARY[0], b"\x0a\x02\xff\xff"), "not a valid OTLP"),
        (lines(request()) + lines(request())[:99] + b"\n", "not valid JSON"),
        (lines(request()) + lines(request()).replace(b"traceId", b"other"), "no trace id"),
        (lines(request(), {"resourceSpans": [{"scopeSpans": [{"spans": [7]}]}]}), "no trace id"),
    ],
)
def test_damage_costs_only_its_own_record(tmp_path, content, reason):
    (file := tmp_path / "export").write_bytes(content)
    bench = misstep.load(file)
    [(line, said)] = bench.rows("select line, reason from rejects")
    assert (line, bench.rows("select count(*) from spans")) == (2, [(2,)])
    assert reason in said


def test_text_that_starts_with_blank_lines_is_not_protobuf():
    assert not any(otlp_proto.sniff(start + PLAIN) for start in (b"", b"\n", b"\n\n\n", b"\n[\n"))
    assert not otlp_proto.sniff(PLAIN.decode().encode("utf-32-be"))


def test_phoenix_with_nested_attributes(write_jsonl):
    llm = {"token_count": {"prompt": 12}, "input_messages": [{"message": {"role": "user", "content": "Hi"}}]}
    span = {
        "name": "call",
        "context": {"trace_id": TRACE, "span_id": MODEL},
        "span_kind": "LLM",
        "start_time": "2026-12-28T08:00:00+08:00",
        "end_time": "2026-12-28T08:00:02+08:00",
        "status_code": "OK",
        "attributes": {"llm": llm, "output": {"value": "Hello"}, "metadata": {"tenant": "acme"}},
    }
    bench = misstep.load(write_jsonl([span]))
    assert bench.rows("select kind, duration_ms, input_tokens, input, output from spans") == [
        ("model", 2000, 12, '[{"role":"user","content":"Hi"}]', "Hello")
    ]
    assert bench.rows("select tenant from traces") == [("acme",)]
