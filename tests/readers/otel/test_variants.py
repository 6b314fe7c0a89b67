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
from misstep.readers.otel import protobuf
from misstep.readers.otel.any_values import ANY_VALUE, json_texts

TRACE, ROOT, MODEL = "5b8efff798038103d269b633813fc60c", "eee19b7ec3c1b174", "0ee19b7ec3c1b173"
START_NS = 1_798_416_000_123_456_789


def pairs(**values):
    return [{"key": key.replace("__", "."), "value": value} for key, value in values.items()]


def request(trace, write_id=str):
    def span(span_id, name, **fields):
        times = {"startTimeUnixNano": str(START_NS), "endTimeUnixNano": str(START_NS + 1_500_000)}
        return {"traceId": write_id(trace), "spanId": write_id(span_id), "name": name, **times, **fields}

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


def logs(trace, write_id=str):
    said = {"kvlistValue": {"values": pairs(content={"stringValue": "你好"})}}
    ids = {"traceId": write_id(trace), "spanId": write_id(MODEL), "timeUnixNano": str(START_NS)}
    records = [{**ids, "body": said, "attributes": pairs(event__name={"stringValue": "gen_ai.user.message"})}]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [*records, {"body": {"stringValue": "started"}}]}]}]}


def in_base64(id_):
    return base64.b64encode(bytes.fromhex(id_)).decode()


def messages(trace):
    return ParseDict(request(trace, in_base64), TracesData()), ParseDict(logs(trace, in_base64), LogsData())


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def framed(*frames):
    return b"".join(len(frame).to_bytes(4) + frame for frame in frames)


def variants(trace):
    plain = lines(request(trace), logs(trace))
    binary = [message.SerializeToString() for message in messages(trace)]
    return {
        "plain": plain,
        "logs first, among metrics": lines({"resourceMetrics": []}, logs(trace), {"resourceSpans": []}, request(trace)),
        "upper-case ids": lines(request(trace, str.upper), logs(trace, str.upper)),
        "numbers": re.sub(rb'"(-?\d+)"', rb"\1", plain),
        "before 0.19": plain.replace(b"scopeS", b"instrumentationLibraryS").replace(
            b"scopeL", b"instrumentationLibraryL"
        ),
        "Tempo": plain.replace(b"resourceSpans", b"batches"),
        "in an envelope": lines({"trace": request(trace)}, {"result": logs(trace)}),
        "indented array with a BOM": json.dumps([request(trace), logs(trace)], indent=2)
        .replace("\n", "\r\n")
        .encode("utf-8-sig"),
        "protobuf's JSON": lines(*map(MessageToDict, messages(trace))),
        "protobuf's field names": lines(
            *(MessageToDict(one, preserving_proto_field_name=True) for one in messages(trace))
        ),
        "protobuf": b"".join(binary),
        "protobuf, gzipped": gzip.compress(b"".join(binary)),
        "framed": framed(*binary),
        "framed and compressed": framed(
            *(pa.compress(one, "zstd", asbytes=True) for one in (binary[0], lines(logs(trace))))
        ),
    }


def damaged(trace):
    """A good record and then a bad one, with the reason that it is to be rejected for."""
    text, binary = lines(request(trace)), messages(trace)[0].SerializeToString()
    return [
        (binary + binary[:-9], "ends in the middle"),
        (framed(binary, binary)[:-9], "ends in the middle"),
        (framed(binary, b"\x0a\x02\xff\xff"), "not a valid OTLP"),
        (text + text[:99] + b"\n", "not valid JSON"),
        (text + text.replace(b"traceId", b"other"), "no trace id"),
        (text + lines({"resourceSpans": [{"scopeSpans": [{"spans": [7]}]}]}), "no trace id"),
    ]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """Every file in one store, each under a trace id of its own."""
    folder = tmp_path_factory.mktemp("exports")
    for number in range(len(variants(TRACE))):
        (folder / f"variant{number}").write_bytes(list(variants(f"{number:02}{TRACE[2:]}").values())[number])
    for number in range(len(damaged(TRACE))):
        (folder / f"damaged{number}").write_bytes(damaged(f"d{number}{TRACE[2:]}")[number][0])
    return misstep.load(folder)


@pytest.mark.parametrize("number", range(len(variants(TRACE))), ids=list(variants(TRACE)))
def test_otlp_however_it_is_written(loaded, number):
    bench = loaded.where(trace_id=f"{number:02}{TRACE[2:]}")

    [(*call, attributes)] = bench.rows("""
        select span_id, parent_id, epoch_us(started_at), duration_ms, status, error_message, input_tokens,
            input, attributes
        from spans where kind = 'model'""")
    asked = '[{"role":"user","content":"你好"}]'
    assert call == [MODEL, ROOT, START_NS // 1000, 1.5, "error", "trace_id", 12, asked]
    assert json.loads(attributes) == {
        "gen_ai.usage.input_tokens": 12,
        "heat": 0.5,
        "nested": {"n": [-1, False]},
        "service.version": "v1",
    }
    assert bench.rows("select version, span_count from traces") == [("v1", 2)]
    assert loaded.rows(f"from rejects where source_file like '%variant{number}'") == []


@pytest.mark.parametrize("number", range(len(damaged(TRACE))))
def test_damage_costs_only_its_own_record(loaded, number):
    [(line, reason)] = loaded.rows(f"select line, reason from rejects where source_file like '%damaged{number}'")
    assert (line, loaded.rows(f"select count(*) from spans where trace_id like 'd{number}%'")) == (2, [(2,)])
    assert damaged(TRACE)[number][1] in reason


def test_an_integer_that_is_none_stays_text():
    values = pa.array([{"intValue": '"007"'}, {"intValue": '"-7"'}], pa.struct(dict.fromkeys(ANY_VALUE, pa.string())))
    assert json_texts(values).to_pylist() == ['"007"', "-7"]


def test_text_that_starts_with_blank_lines_is_not_protobuf():
    text = lines(request(TRACE))
    assert not any(protobuf.sniff(start + text) for start in (b"", b"\n", b"\n\n\n", b"\n[\n"))
    assert not protobuf.sniff(text.decode().encode("utf-32-be"))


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
