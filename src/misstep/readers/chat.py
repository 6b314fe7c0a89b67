"""Chat logs: a conversation per record (``READER``), or a message per record (``MESSAGES_READER``).

Both read a file whole, because only the rest of the file tells whether an id names one run or several, and
whether a conversation has been seen before.
"""

import re
from collections import Counter, defaultdict
from typing import Any

import duckdb
import pyarrow as pa

from misstep.messages import decode_if_json, first, is_message, read_message, read_messages, unwrap
from misstep.readers.raw import Raw, Reader, Rows, as_text, decoded, record_by_record
from misstep.readers.transcript import TIMES, Transcript
from misstep.readers.values import digest, failure, mapping, timing, usage, verdict

_LOGS = (
    *("messages", "conversation", "conversations", "traj", "trajectory", "transcript", "history"),
    *("chat_history", "chat", "dialogue", "dialog", "turns", "contents", "input"),
)
_RUN_IDS = ("trace_id", "traceId", "run_id", "runId", "conversation_id", "conversationId")
_SESSIONS = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "chat_id")
_TRIALS = ("trial", "trial_id", "epoch", "attempt", "repeat", "rollout", "seed")
_SCORES = ("success", "passed", "resolved", "correct", "is_correct", "reward", "score", "outcome")

#: Part of a UUID, hash or provider's id: long, with letters and digits mixed. ``17`` and ``task-3`` are not.
_RANDOM = re.compile(r"(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z0-9]{16}|[0-9a-f]{8}-[0-9a-f]{4}-|\d{12}")


def _log(record: dict[str, Any]) -> tuple[str, list[Any]] | None:
    """The field that holds the conversation, and its messages."""
    if "span_id" in record or "spanId" in record:
        return None
    for key in _LOGS:
        messages = decode_if_json(record.get(key))
        if isinstance(messages, list) and (
            any(map(is_message, messages[:3])) or (key == "messages" and not messages)
        ):
            return key, messages
    return None


class _Names:
    """Trace ids for the conversations of one file.

    A recorded id is kept if it names a run. Row numbers and task names come round again in the next
    agent's file, so they get a digest of the record added, as does an id that another conversation has.
    """

    def __init__(self) -> None:
        self._logs: dict[str, tuple[int, str]] = {}
        self._repeats: Counter[str] = Counter()

    def __call__(self, record: dict[str, Any], messages: list[Any]) -> str:
        run_id, any_id = as_text(first(record, _RUN_IDS)), as_text(first(record, ("id", "uuid")))
        names_run = (run_id and not run_id.isdigit()) or (not run_id and any_id and _RANDOM.search(any_id))
        recorded = run_id or any_id
        if recorded and names_run and first(record, _TRIALS) is None:
            length, earlier = self._logs.get(recorded, (0, digest([])))
            if digest(messages[:length]) == earlier:  # the same conversation, perhaps further on
                self._logs[recorded] = len(messages), digest(messages)
                return recorded
        name = f"{recorded}-{digest(record)[:12]}" if recorded else digest(record)
        if not recorded or not _RANDOM.search(recorded):  # an agent can do the very same thing twice
            self._repeats[name] += 1
        return name if self._repeats[name] <= 1 else f"{name}-{self._repeats[name]}"


def _conversation(record: dict[str, Any], rows: Rows, names: _Names) -> None:
    key, messages = _log(record) or ("", [])
    trace_id = names(record, messages)
    metadata = mapping(decode_if_json(first(record, ("metadata", "meta"))))
    facts = {
        name: value for name, value in (metadata | record).items() if name not in (key, "metadata", "meta")
    }
    system = read_messages(facts.pop("system", None) or facts.pop("system_prompt", None), "system")
    totals, error = usage(facts.pop("usage", None)), facts.pop("error", None)
    run = Transcript(
        rows,
        trace_id,
        [*messages, *_reply(facts)],
        name="conversation",
        input="\n".join(message.text for message in system) or None,
        run_session_id=first(facts, _SESSIONS),
        run_stop_reason=first(facts, ("stop_reason", "termination_reason", "exit_status", "finish_reason")),
        attributes=facts,
        **timing(first(facts, ("started_at", "start_time", *TIMES)), first(facts, ("ended_at", "end_time"))),
        **failure(error or str(facts.get("status")).lower() in ("error", "failed", "crashed")),
    )
    replies = [step for step in run.steps if step["kind"] == "model"]
    for reply in replies:
        reply["model"] = reply.get("model") or facts.get("model")
    if replies and all(reply.get("input_tokens") is None for reply in replies):
        replies[-1].update(totals)  # no way to share them out, and here a plain sum finds them once
    _mark_unfinished(run)
    for name in _SCORES:
        if isinstance(facts.get(name), bool | int | float | str):
            run.grade(verdict(name, facts[name]))
            break


def _reply(facts: dict[str, Any]) -> list[dict[str, Any]]:
    """The answer that a logged request keeps beside its messages, taken out of ``facts``."""
    response = facts.get("response") or ({"choices": facts["choices"]} if facts.get("choices") else None)
    if isinstance(response, dict) and response.get("choices"):
        choice = response["choices"][0]
        about = {"usage": response.get("usage"), "model": response.get("model")}
        response = {**choice["message"], **about, "finish_reason": choice.get("finish_reason")}
    if not is_message(response):
        return []
    facts.pop("response" if facts.get("response") else "choices")
    return [mapping(response)]


def _mark_unfinished(run: Transcript) -> None:
    if run.unfinished and not run.root.get("run_stop_reason") and run.root.get("status") != "error":
        run.root["run_stop_reason"] = "incomplete"


def _has_log(record: dict[str, Any]) -> bool:
    return _log(record) is not None


def _read_conversations(records: pa.Table, con: duckdb.DuckDBPyConnection) -> Raw:
    names = _Names()
    reader = record_by_record("chat log", _has_log, lambda record, rows: _conversation(record, rows, names))
    return reader.read(records, con)


def _is_lone_message(record: dict[str, Any]) -> bool:
    if "span_id" in record or "spanId" in record or not is_message(record):
        return False
    return "message" not in record or "role" in record


def _read_messages(records: pa.Table, _: duckdb.DuckDBPyConnection) -> Raw:
    logs: dict[tuple[str | None, int], list[tuple[int, dict[str, Any]]]] = defaultdict(list)
    restarts: Counter[str | None] = Counter()
    for number, _file, message in decoded(records):
        if _is_lone_message(message) or (logs and message.get("type") == "reasoning"):
            session = as_text(first(message, _RUN_IDS + _SESSIONS))
            log = logs[session, restarts[session]]
            if len(log) > 1 and message.get("role") == "system" and message == log[0][1]:
                restarts[session] += 1  # the same system prompt again opens the next conversation
            logs[session, restarts[session]].append((number, message))

    rows, names, rejects, rest = Rows(), _Names(), {}, []
    for (session, _restart), log in logs.items():
        numbers, messages = [number for number, _ in log], [message for _, message in log]
        opening = _opening(messages)
        rows.record, before = numbers[0], len(rows.spans)
        try:
            trace_id = names({"conversation_id": session, "messages": opening}, messages)
            _mark_unfinished(
                Transcript(rows, trace_id, messages, name="conversation", run_session_id=session)
            )
        except (TypeError, ValueError):
            del rows.spans[before:]
            rejects |= dict.fromkeys(numbers, "a message of this conversation has a field of the wrong type")
            continue
        for span in rows.spans[before:]:
            span["record"] = numbers[span.get("message_index") or 0]
        rest += set(numbers) - {span["record"] for span in rows.spans[before:]}
    return rows.raw(rejects, rest)


def _opening(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The shortest start that no other trial can share, so that a log keeps its id as it grows."""
    for index, message in enumerate(messages):
        ids = (message.get("id"), *(call.id for call in read_message(message).tool_calls))
        if first(unwrap(message), TIMES) or any(_RANDOM.search(str(one)) for one in ids):
            return messages[: index + 1]
    return messages


READER = Reader("chat log", _has_log, _read_conversations, whole_file=True)
MESSAGES_READER = Reader("chat messages", _is_lone_message, _read_messages, whole_file=True)
