"""Shapes that the documentation and source of Inspect, ATIF and Claude Code describe, beyond the sample files."""

import json
import zipfile

import pytest

import misstep
from misstep.errors import LoadError

START, END = "2027-01-01T10:00:00Z", "2027-01-01T10:00:02Z"
TOTALS = "select model_calls, tool_calls, input_tokens, output_tokens from traces"


def inspect_archive(path, samples):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": {"task": "sums", "run_id": "r"}}))
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
    return path


def test_an_inspect_archive_with_pooled_messages_and_nested_events(tmp_path):
    usage = {"input_tokens": 5, "output_tokens": 1, "total_tokens": 6}
    ask = {"event": "model", "timestamp": START, "input": [], "input_refs": [[0, 1]], "output": {"usage": usage}}
    tool = {"event": "tool", "timestamp": END, "function": "delegate", "arguments": {}, "result": "4", "events": [ask]}
    sample = {
        "id": 1,
        "events": [ask, tool],
        "events_data": {"messages": [{"role": "user", "content": "attachment://k"}]},
        "attachments": {"k": "What is 2 + 2?"},
    }
    old = {
        "id": 1,
        "epoch": 3,
        "transcript": {"events": [ask | {"input": [{"content": "tc://k"}]}, tool], "content": sample["attachments"]},
    }
    old |= {"score": {"value": "I"}, "message_pool": sample["events_data"]["messages"]}
    samples = [
        sample | {"epoch": epoch, "scores": {"match": {"value": grade}}} for epoch, grade in ((1, "C"), (2, "I"))
    ]
    bench = misstep.load(inspect_archive(tmp_path / "log.eval", [*samples, old]))
    assert bench.rows(TOTALS) == [(2, 1, 10, 2)] * 3
    assert bench.rows("select suite, task_id, outcome from traces order by 3") == [
        ("sums", "1", "failure"),
        ("sums", "1", "failure"),
        ("sums", "1", "success"),
    ]
    assert bench.rows("select distinct input ->> '$[0].content' from spans where kind = 'model'") == [
        ("What is 2 + 2?",)
    ]


def test_an_inspect_archive_without_samples_or_without_its_end_says_so(tmp_path):
    path = inspect_archive(tmp_path / "log.eval", [])
    with pytest.raises(LoadError, match="no samples"):
        misstep.load(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(LoadError, match="damaged or cut short"):
        misstep.load(path)


def test_atif_embedded_sub_agents_and_steps_without_a_model(write_jsonl):
    def trajectory(name, **fields):
        reply = {
            "source": "agent",
            "message": "",
            "metrics": {"prompt_tokens": 10, "cached_tokens": 8, "completion_tokens": 1},
        }
        scripted = {
            "source": "agent",
            "llm_call_count": 0,
            "tool_calls": [{"tool_call_id": "c", "function_name": "ls"}],
        }
        steps = [
            {"source": "user", "message": "Go"},
            reply,
            scripted | {"observation": {"results": [{"content": "a.txt"}]}},
        ]
        return {"schema_version": "ATIF-v1.7", "trajectory_id": name, "agent": {"name": name}, "steps": steps, **fields}

    bench = misstep.load(write_jsonl([trajectory("lead", subagent_trajectories=[trajectory("aide")])]))
    assert bench.rows(TOTALS) == [(2, 2, 20, 2)]
    assert bench.rows("select distinct message_index, output from spans where kind = 'tool'") == [(2, "a.txt")]


def claude_lines(*messages, sidechain=False, first=0):
    return [
        {
            "type": "assistant" if "id" in message else "user",
            "uuid": f"u{number}",
            "parentUuid": f"u{number - 1}" if number > first else None,
            "sessionId": "s",
            "isSidechain": sidechain,
            "timestamp": f"2027-01-01T10:00:{number:02}Z",
            "message": message,
        }
        for number, message in enumerate(messages, first)
    ]


def test_claude_code_inline_sub_agent_and_api_error(write_jsonl):
    task = {"type": "tool_use", "id": "t1", "name": "Task", "input": {"prompt": "Look around"}}
    usage = {"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 2}
    lines = [
        {"type": "summary", "summary": "A session", "leafUuid": "u9"},
        *claude_lines({"content": "Fix it"}, {"id": "m1", "content": [task], "usage": usage}),
        *claude_lines(
            {"content": "Look around"}, {"id": "m2", "content": "Seen", "usage": usage}, sidechain=True, first=2
        ),
        *claude_lines({"content": [{"type": "tool_result", "tool_use_id": "t1", "content": "Seen"}]}, first=4),
        claude_lines({"id": "m3", "model": "<synthetic>", "content": "API Error: 529 Overloaded"}, first=5)[0]
        | {"isApiErrorMessage": True},
    ]
    bench = misstep.load(write_jsonl(lines))
    assert bench.rows(TOTALS) == [(3, 1, 20, 4)]
    assert bench.rows("select parent_id from spans where name = 'sub-agent'") == [("m1.0",)]
    assert bench.rows("select layer, span_id from failures") == [("tool", "u5")]
    assert bench.rows("from rejects") == []


def test_claude_code_stream_says_how_it_ended(write_jsonl):
    lines = [
        {"type": "system", "subtype": "init", "session_id": "s"},
        {
            "type": "assistant",
            "session_id": "s",
            "parent_tool_use_id": None,
            "message": {"id": "m1", "content": "On it"},
        },
        {"type": "result", "subtype": "error_max_turns", "session_id": "s", "is_error": False},
    ]
    assert misstep.load(write_jsonl(lines)).rows("select outcome, stop_reason from traces") == [
        ("failure", "max_turns")
    ]
