"""Chat logs: a conversation per record (``reader()``), or a message per record (``MESSAGES_READER``)."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import duckdb
import pyarrow as pa

from misstep.jsontext import as_text, decode_if_json, decode_mapping, first, mapping
from misstep.messages import is_message, read_messages
from misstep.readers.logs.transcript import Transcript
from misstep.readers.raw import Raw, Reader, Rows, record_by_record
from misstep.readers.values import TIMES, digest, failure, is_stamped, looks_unique, opening, timing, usage, verdict

_LOGS = (
    *("messages", "conversation", "conversations", "traj", "trajectory", "transcript", "history"),
    *("chat_history", "chat", "dialogue", "dialog", "turns", "contents", "input"),
)
_RUN_IDS = ("trace_id", "traceId", "run_id", "runId", "conversation_id", "conversationId")
_SESSIONS = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "chat_id")
_TRIALS = ("trial", "trial_id", "epoch", "attempt", "repeat", "rollout", "seed")
_SCORES = ("success", "passed", "resolved", "correct", "is_correct", "reward", "score")
_RESULTS = ("result", "results", "evaluation", "eval", "grade", "scores", "info")
_STOP_REASONS = ("stop_reason", "termination_reason", "exit_status", "finish_reason")


def _log(record: dict[str, Any]) -> tuple[str, list[Any]] | None:
    """The field that holds the conversation, and its messages."""
    if "span_id" in record or "spanId" in record:
        return None
    for key in _LOGS:
        messages = decode_if_json(record.get(key))
        if isinstance(messages, list) and (any(map(is_message, messages[:3])) if messages else key == "messages"):
            return key, messages
    return None


class _Names:
    """Trace ids for the conversations of one file.

    A recorded id is kept if it names a run. Row numbers and task names come round again in the next agent's file,
    so they get a digest of the record added, as does an id that another conversation already has.
    """

    def __init__(self) -> None:
        self._logs: dict[str, tuple[int, str]] = {}
        self._repeats: Counter[str] = Counter()

    def __call__(self, record: dict[str, Any], messages: list[Any]) -> str:
        run_id, any_id = as_text(first(record, _RUN_IDS)), as_text(first(record, ("id", "uuid")))
        recorded = run_id or any_id
        names_run = looks_unique(recorded) or bool(run_id and not run_id.isdigit())
        if recorded and names_run and first(record, _TRIALS) is None:
            length, earlier = self._logs.get(recorded, (0, digest([])))
            if digest(messages[:length]) == earlier:  # the same conversation, perhaps further on
                self._logs[recorded] = len(messages), digest(messages)
                return recorded
        name = f"{recorded}-{digest(record)[:12]}" if recorded else digest(record)
        self._repeats[name] += 1
        if self._repeats[name] == 1 or first(record, _TRIALS) is not None or any(map(is_stamped, [record, *messages])):
            return name
        return f"{name}-{self._repeats[name]}"  # nothing says that it was resent, and an agent can repeat itself


def _conversation(record: dict[str, Any], rows: Rows, names: _Names) -> None:
    key, messages = _log(record) or ("", [])
    metadata = decode_mapping(first(record, ("metadata", "meta")))
    facts = {name: value for name, value in (metadata | record).items() if name not in (key, "metadata", "meta")}
    system = read_messages(facts.pop("system", None) or facts.pop("system_prompt", None), "system")
    totals, error = usage(facts.pop("usage", None)), facts.pop("error", None)
    run = Transcript(
        rows,
        names(record, messages),
        name="conversation",
        input="\n".join(message.text for message in system) or None,
        run_session_id=first(facts, _SESSIONS),
        run_stop_reason=first(facts, _STOP_REASONS),
        attributes=facts,
        **timing(first(facts, ("started_at", "start_time", *TIMES)), first(facts, ("ended_at", "end_time"))),
        **failure(error or str(facts.get("status")).lower() in ("error", "failed", "crashed")),
    )
    run.read([*messages, *_take_reply(facts)]).conclude()
    for reply in run.replies:
        reply["model"] = reply.get("model") or facts.get("model")
    if run.replies and all(reply.get("input_tokens") is None for reply in run.replies):
        run.replies[-1].update(totals)  # they cannot be shared out, and here a plain sum finds them once
    if attributes := _grade(facts):
        run.grade(attributes)


def _grade(facts: dict[str, Any]) -> dict[str, Any] | None:
    """The first score at the top of the record, or else in one of the objects where a harness puts its results."""
    for holder in (facts, *(mapping(facts.get(key)) for key in _RESULTS)):
        for name in _SCORES:
            if isinstance(holder.get(name), bool | int | float | str):
                return verdict(name, holder[name])
    outcome = str(facts.get("outcome")).lower()
    return verdict("outcome", outcome) if outcome.startswith(("success", "pass", "fail")) else None


def _take_reply(facts: dict[str, Any]) -> list[dict[str, Any]]:
    """The answer that a logged request keeps beside its messages, removed from ``facts``."""
    key = next((key for key in ("response", "choices", "output") if facts.get(key)), "")
    response = mapping(facts.get(key)) or {key: facts.get(key)}
    match response:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            reply = [message | {"finish_reason": choice.get("finish_reason")}]
        case {"output": [dict(), *_] as items} if any(map(is_message, items)):
            reply = items
        case _ if is_message(response):
            reply = [response]
        case _:
            return []
    del facts[key]
    about = {name: response[name] for name in ("usage", "model") if name in response}
    return [mapping(reply[0]) | about, *reply[1:]]


def reader(adapt: Callable[[dict[str, Any]], dict[str, Any]] = lambda record: record) -> Reader:
    """A new reader of conversations. Only a file's earlier records tell whether an id or a log is new.

    ``adapt`` gives a record with unusual field names the usual ones.
    """
    names: dict[str, _Names] = defaultdict(_Names)
    return record_by_record(
        "chat log",
        lambda record: _log(adapt(record)) is not None,
        lambda record, rows: _conversation(adapt(record), rows, names[rows.source_file]),
    )._replace(remembers=True)


def _is_lone_message(record: dict[str, Any]) -> bool:
    if "span_id" in record or "spanId" in record or not is_message(record):
        return False
    return "role" in record or "message" not in record


class _Log:
    """A conversation that is written a message at a time. It gets its id when all of it has been read."""

    def __init__(self, rows: Rows, session: str | None) -> None:
        self.transcript = Transcript(rows, "", name="conversation", run_session_id=session)
        self.messages: list[dict[str, Any]] = []

    def is_restarted_by(self, message: dict[str, Any]) -> bool:
        opener = self.messages[0] if len(self.messages) > 1 else {}
        return message.get("role") == opener.get("role") == "system" and message.get("content") == opener.get("content")

    def close(self, names: _Names) -> None:
        run = self.transcript
        session = run.root["run_session_id"]
        trace_id = names({"conversation_id": session, "messages": opening(self.messages)}, self.messages)
        for span in (run.root, *run.steps):
            span["trace_id"] = trace_id
        run.fill_times()
        run.conclude()


def _read_messages(records: pa.Table, con: duckdb.DuckDBPyConnection) -> Raw:
    logs: dict[tuple[str, str | None], list[_Log]] = defaultdict(list)

    def add(message: dict[str, Any], rows: Rows) -> None:
        session = as_text(first(message, _RUN_IDS + _SESSIONS))
        known = logs[rows.source_file, session]
        log = known[-1] if known and not known[-1].is_restarted_by(message) else _Log(rows, session)
        log.transcript.add(message)
        if not log.messages:
            known.append(log)
        log.messages.append(message)

    def close() -> None:
        names: dict[str, _Names] = defaultdict(_Names)
        for (file, _), known in logs.items():
            for log in known:
                log.close(names[file])

    def belongs(record: dict[str, Any]) -> bool:
        return _is_lone_message(record) or record.get("type") == "reasoning"

    return record_by_record("chat messages", belongs, add, finish=close).read(records, con)


MESSAGES_READER = Reader("chat messages", _is_lone_message, _read_messages, whole_file=True)
