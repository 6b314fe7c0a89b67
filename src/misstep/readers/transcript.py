"""Spans made up for a list of chat messages: one root, and under it a flat span per turn and per tool call.

Span ids follow from message numbers (``m4``, and ``m4.0`` for its first call), so they hold as a log grows.
"""

from typing import Any

from misstep.messages import Message, ToolResult, first, read_message, unwrap
from misstep.readers.raw import BadRecord, Rows
from misstep.readers.values import failure, instant, mapping, usage

ROOT = "run"
TIMES = ("timestamp", "created_at", "createdAt", "created", "time", "ts")

#: A message with no other keys says nothing about times, usage or errors.
_BARE = frozenset(
    {"role", "content", "tool_calls", "tool_call_id", "name", "function_call", "refusal", "annotations"}
)


class Transcript:
    """Adds one conversation to ``rows``. ``root`` takes the columns of the root span."""

    def __init__(self, rows: Rows, trace_id: str, messages: list[Any], **root: Any) -> None:
        self.rows, self.trace_id = rows, trace_id
        self.root = rows.span(trace_id=trace_id, span_id=ROOT, kind="agent", **root)
        self.steps: list[dict[str, Any]] = []
        self._waiting: list[dict[str, Any]] = []
        self._clock = self.root.get("started_at")
        self._last: Message | None = None
        for index, recorded in enumerate(messages):
            if not isinstance(recorded, dict):
                raise BadRecord(f"message {index} is not an object")
            self._add(index, unwrap(recorded))
        self._fill_times()

    @property
    def unfinished(self) -> bool:
        """The log stops before the agent has answered: on a call, on a result, or with no reply at all."""
        if self._last is None or self._last.tool_calls or self._last.role == "tool":
            return True
        return not any(step["kind"] == "model" for step in self.steps)

    def grade(self, attributes: dict[str, Any], **columns: Any) -> None:
        """Add the run's verdict, as its last step."""
        name = attributes["gen_ai.evaluation.name"]
        self._step(
            f"eval.{name}", "eval", name, None, started_at=self._clock, attributes=attributes, **columns
        )

    def _step(
        self, span_id: str, kind: str, name: str | None, index: int | None, **columns: Any
    ) -> dict[str, Any]:
        step = self.rows.span(
            trace_id=self.trace_id, span_id=span_id, parent_id=ROOT, kind=kind, name=name, message_index=index
        )
        step.update(columns)
        self.steps.append(step)
        return step

    def _add(self, index: int, recorded: dict[str, Any]) -> None:
        message = read_message(recorded, "assistant")
        bare = recorded.keys() <= _BARE
        now = None if bare else instant(first(recorded, TIMES))
        role, span_id, step = message.role, f"m{index}", None
        if role != "assistant":
            self._answer(message.tool_results, index, now)

        if role == "system" and not self.steps:
            self.root["input"] = "\n\n".join(filter(None, (self.root.get("input"), message.text)))
        elif role == "assistant" and self._continues_response(recorded):
            self._join(recorded)
        elif role == "assistant":
            step = self._step(
                span_id, "model", role, index, output=recorded, **({} if bare else _facts(recorded))
            )
            if now and self._clock and now >= self._clock:  # a reply is logged when it is complete
                step.update(started_at=self._clock, duration_ms=(now - self._clock).total_seconds() * 1000)
        elif role == "user":
            step = self._step(span_id, "user", role, index, input=message.text)
        elif role != "tool":
            step = self._step(span_id, "other", role, index, output=message.text)
        if now:
            self._clock = now
            if step:
                step.setdefault("started_at", now)

        for number, call in enumerate(message.tool_calls):
            # A simulated user may have tools of its own, and those are not the agent's calls.
            kind, tool = ("other", None) if role == "user" else ("tool", call.name)
            columns = {"tool": tool, "tool_call_id": call.id, "input": call.arguments, "started_at": now}
            self._waiting.append(self._step(f"{span_id}.{number}", kind, call.name, index, **columns))
        if role == "assistant":  # tools that the provider ran answer within the same message
            self._answer(message.tool_results, index, now)
        if role in ("user", "assistant", "tool"):
            self._last = message

    def _continues_response(self, recorded: dict[str, Any]) -> bool:
        """The Responses API lists one reply as several items: reasoning, text, then each call."""
        if self._last is None or self._last.role != "assistant":
            return False
        return (
            ("role" not in recorded
            and recorded.get("type") in ("function_call", "custom_tool_call"))
            or (not self._last.text and not self._last.tool_calls and recorded.get("type") == "message")
        )

    def _join(self, recorded: dict[str, Any]) -> None:
        reply = next(step for step in reversed(self.steps) if step["kind"] == "model")
        items = reply["output"]
        reply["output"] = [*items, recorded] if isinstance(items, list) else [items, recorded]

    def _answer(self, results: list[ToolResult], index: int, now: Any) -> None:
        for number, result in enumerate(results):
            step = self._caller(result)
            if step is None:
                columns = {"tool": result.name, "tool_call_id": result.id, "started_at": now}
                step = self._step(f"m{index}.r{number}", "tool", result.name or "tool", index, **columns)
            step["output"] = result.content
            if result.is_error:
                step.update(failure(result.content or True))
            if now and step["started_at"] and now >= step["started_at"]:
                step["duration_ms"] = (now - step["started_at"]).total_seconds() * 1000

    def _caller(self, result: ToolResult) -> dict[str, Any] | None:
        """Take the open call that ``result`` answers. Ids get reused, so the latest turn comes first."""
        fitting = [step for step in self._waiting if step["tool_call_id"] == result.id and result.id]
        if not fitting:
            unmarked = [step for step in self._waiting if not (result.id and step["tool_call_id"])]
            fitting = [step for step in unmarked if step["name"] == result.name] or unmarked
        if not fitting:
            return None
        step = max(fitting, key=lambda step: step["message_index"])
        self._waiting = [other for other in self._waiting if other is not step]
        return step

    def _fill_times(self) -> None:
        """Steps are ordered by time, so where only some have one, the rest take their predecessor's."""
        if self._clock is None:
            return
        known = (step["started_at"] for step in (self.root, *self.steps) if step.get("started_at"))
        start = latest = self.root["started_at"] = min(known, default=self._clock)
        for step in self.steps:
            latest = step["started_at"] = max(step.get("started_at") or latest, latest)
        self._clock = max(self._clock, latest)
        if self.root.get("duration_ms") is None and self._clock > start:
            self.root["duration_ms"] = (self._clock - start).total_seconds() * 1000


def _facts(reply: dict[str, Any]) -> dict[str, Any]:
    """What a logged reply says about the call that made it."""
    about = mapping(reply.get("response_metadata")) | reply
    return {
        "model": first(about, ("model", "model_name")),
        "finish_reason": first(about, ("finish_reason", "stop_reason")),
        "cost_usd": first(about, ("cost_usd", "cost")),
        **usage(first(about, ("usage_metadata", "usage", "token_usage"))),
        **failure(reply.get("error")),
    }
