"""The Agent Trajectory Interchange Format, which Harbor and Terminal-Bench write: one run per document."""

from collections.abc import Iterator
from typing import Any

from misstep.jsontext import mapping
from misstep.readers.logs.transcript import ROOT, Transcript
from misstep.readers.raw import Rows, record_by_record
from misstep.readers.values import digest, opening


def recognises(record: dict[str, Any]) -> bool:
    return isinstance(record.get("steps"), list) and str(record.get("schema_version")).startswith("ATIF")


def _convert(record: dict[str, Any], rows: Rows) -> None:
    # A session id is shared by continuations and sub-agents, and may be a placeholder.
    start = digest([record.get("agent"), opening(record["steps"])])[:12]
    trace_id = f"{record.get('trajectory_id') or record.get('session_id') or 'atif'}-{start}"
    _trajectory(
        record,
        rows,
        trace_id,
        span_id=ROOT,
        run_session_id=record.get("session_id"),
        run_version=mapping(record.get("agent")).get("version"),
        run_stop_reason="incomplete" if record.get("continued_trajectory_ref") else "completed",
    )


def _trajectory(record: dict[str, Any], rows: Rows, trace_id: str, **root: Any) -> None:
    agent = mapping(record.get("agent"))
    attributes = mapping(record.get("extra")) | {
        "gen_ai.agent.name": agent.get("name"),
        "gen_ai.tool.definitions": agent.get("tool_definitions"),
        "notes": record.get("notes"),
        "continued_trajectory_ref": record.get("continued_trajectory_ref"),
    }
    run = Transcript(rows, trace_id, name=agent.get("name") or "agent", attributes=attributes, **root)
    for index, step in enumerate(record["steps"]):
        known = len(run.steps)
        for message in _messages(step, agent.get("model_name")):
            run.add(message)
        for span in run.steps[known:]:
            span["message_index"] = index
    run.fill_times()
    for number, child in enumerate(record.get("subagent_trajectories") or ()):
        span_id = f"{root['span_id']}/{child.get('trajectory_id') or number}"
        _trajectory(child, rows, trace_id, span_id=span_id, parent_id=root["span_id"])


def _messages(step: dict[str, Any], model: str | None) -> Iterator[dict[str, Any]]:
    """A step as chat messages: what was said, then what the environment answered."""
    said = {"role": step["source"], "content": step.get("message"), "timestamp": step.get("timestamp")}
    if step.get("is_copied_context"):  # it happened in an earlier file
        yield said | {"role": "context"}
        return
    if step["source"] == "agent":
        metrics = mapping(step.get("metrics"))
        said |= {
            "role": "assistant",
            "tool_calls": step.get("tool_calls"),
            "model": step.get("model_name") or model,
            "cost_usd": metrics.get("cost_usd"),
            "usage": {
                "prompt_tokens": metrics.get("prompt_tokens"),
                "completion_tokens": metrics.get("completion_tokens"),
                "cache_read_input_tokens": metrics.get("cached_tokens"),
                "cache_creation_input_tokens": mapping(metrics.get("extra")).get("cache_creation_input_tokens"),
            },
        }
    yield said | ({"role": "dispatch"} if step.get("llm_call_count") == 0 else {})
    for result in mapping(step.get("observation")).get("results") or ():
        if result.get("source_call_id") or step.get("tool_calls"):
            failed = mapping(result.get("extra")).get("is_error")
            call_id = result.get("source_call_id")
            yield {"role": "tool", "tool_call_id": call_id, "content": result.get("content"), "is_error": failed}
        elif result.get("content"):  # the agent acted through its text, so there is no call to attach this to
            yield {"role": "environment", "content": result["content"]}


READER = record_by_record("ATIF", recognises, _convert)
