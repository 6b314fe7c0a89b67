"""Whether each span failed, and with what error."""

import re
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from misstep.conventions import names
from misstep.conventions.arrays import among, first_known, known, mask, replace, span_keys, spread, translate
from misstep.conventions.content import structured
from misstep.conventions.lookup import Attributes
from misstep.conventions.names import plain
from misstep.readers.raw import as_text
from misstep.tables import TEXT

_MEANINGS = {
    plain(word): meaning
    for meaning, words in {
        "ok": names.OK_WORDS,
        "unset": names.UNSET_WORDS,
        "error": names.ERROR_WORDS,
        "named error": names.ERROR_TYPE_WORDS,
        "unfinished": names.UNFINISHED_WORDS,
    }.items()
    for word in words
}
_NO_ERROR = ("", "false", "False", "none", "None", "null", "0", "{}", "[]", "ok", "OK")
_ERROR = pa.struct({"type": TEXT, "message": TEXT})

_CLASS = r"(?:\w+\.)*([A-Z]\w*(?:Error|Exception|Exceeded|Interrupt|Timeout)|ParentCommand)"
_TRACEBACK = "Traceback (most recent call last)"
_TYPED_MESSAGE = re.compile(rf"""{_CLASS}(?::\s*(.*)|\((['"])(.*)\3,?\)|\((.*)\)|)""", re.DOTALL)
#: How a result in plain text begins when it reports an error. "Error rates fell" is not one.
_ERROR_TEXT = (
    rf"^\s*(?:(?:{_CLASS}|Exception)[:(]|(?i:\[error\]|(?:tool |mcp )?error(?: code)?(?: -?\d+)?\s*(?::|- ))"
    r"|Error (?:executing|calling|running|invoking|while|in) |An error occurred|<tool_use_error>"
    r"|Traceback \(most recent call last\)|(?:错误|失败)[:：])"
)
#: Members that may mark a structured result as an error. Only results that have one are decoded.
_ERROR_MEMBER = (
    r"""["'](?:(?:is_?[eE]rror)["']: ?[tT]|[eE]rror(?:s|_?[mM]essage|_?[cC]ode)?["']: ?(?:[tT{]|["'][^"']|\[[^\]])"""
    r"""|(?:success|ok)["']: ?[fF]|status["']: ?["'](?i:error))"""
)


def settle_status(
    columns: dict[str, pa.Array], attributes: Attributes, events: pa.Table, con: duckdb.DuckDBPyConnection
) -> pa.Array:
    """Set ``status`` and the error columns. Returns the recorded statuses that say more than ok or error."""
    word = first_known(columns["status"], attributes.label(names.STATUS))
    meaning = translate(word, _meaning)
    unset = ~known(meaning) | among(meaning, ["unset"])
    if unset.any():
        word = first_known(attributes.label(names.STATUS, unset), word)
        meaning = translate(word, _meaning)
        unset = ~known(meaning) | among(meaning, ["unset"])
    named, is_tool = among(meaning, ["named error"]), among(columns["kind"], ["tool"])
    failed = named | among(meaning, ["error"])

    error_type = _stated(first_known(columns["error_type"], attributes.label(names.ERROR_TYPE)))
    message = _stated(first_known(columns["error_message"], attributes.label(names.ERROR_MESSAGE)))
    raised_type, raised_message = _exceptions(columns, events, con)
    # An exception that is recorded on a span with no status may have been handled, unless nothing came back.
    unanswered = among(columns["kind"], ["tool", "model"]) & ~known(columns["output"])
    failed |= unset & (known(error_type) | known(message) | (known(raised_type) & unanswered))
    failed |= among(attributes.label(names.FAILED_FLAG), ["true", "True"])
    failed |= among(attributes.label(names.SUCCEEDED_FLAG, is_tool), ["false", "False"])
    reported = reported_errors(columns["output"], is_tool)
    failed |= known(reported)

    # A grader's "failed" with no error beside it is its verdict, not a crash.
    verdict = among(columns["kind"], ["eval"]) & ~known(message) & ~known(error_type) & ~known(raised_type)
    if verdict.any():
        passed = translate(pc.if_else(verdict, word, None), _verdict)
        columns["output"], failed = first_known(columns["output"], passed), failed & ~known(passed)

    def of_failed(*candidates: pa.Array) -> pa.Array:
        return first_known(*(candidate.filter(failed) for candidate in candidates))

    message = pc.if_else(among(message, ["true", "True"]), None, message)
    result = pc.if_else(is_tool[failed], columns["output"].filter(failed), None)
    said = first_known(of_failed(message, raised_message, pc.struct_field(reported, "message")), result)
    parts = translate(said, split_error, _ERROR)
    types = first_known(
        of_failed(error_type, raised_type),
        pc.struct_field(parts, "type"),
        of_failed(pc.if_else(named, word, None), pc.struct_field(reported, "type")),
    )
    error_type = spread(translate(types, _short_type), failed)
    message = spread(pc.struct_field(parts, "message"), failed)

    steering = among(error_type, names.CONTROL_FLOW)
    unfinished = among(meaning, ["unfinished"]) & ~known(columns["parent_id"])
    if steering.any() or unfinished.any():
        interrupted = translate(error_type, names.CONTROL_FLOW.get)
        reason = first_known(interrupted, pc.if_else(unfinished, word, None))
        columns["run_stop_reason"] = first_known(columns["run_stop_reason"], reason)
        error_type, message = pc.if_else(steering, None, error_type), pc.if_else(steering, None, message)
    status = pa.array(["ok", "error"]).take((failed & ~steering).astype(np.int8))
    columns.update(status=status, error_type=error_type, error_message=message)
    return pc.if_else(among(meaning, ["unfinished", "something else"]), word, None)


def _meaning(word: str) -> str:
    name = plain(word.removeprefix("StatusCode.").removeprefix("SpanStatusCode."))
    if name in _MEANINGS:
        return _MEANINGS[name]
    if re.fullmatch(r"[45]\d\d|\w+(error|exception|failed|exceeded|timeout)", name):
        return "named error"
    return "something else" if name else "unset"


def _verdict(word: str) -> str | None:
    passed = {"pass": True, "passed": True, "fail": False, "failed": False}.get(plain(word))
    return None if passed is None else as_text({"passed": passed})


def _stated(texts: pa.Array) -> pa.Array:
    blank = among(texts, _NO_ERROR)
    return replace(texts, blank, pa.nulls(blank.sum(), TEXT))


def _short_type(name: str) -> str:
    """An exception class without its module, which SDKs include or leave out as they please."""
    return match[1] if (match := re.fullmatch(r"(?:[\w<>]+\.)+([A-Z]\w*[a-z]\w*)", name)) else name


def split_error(text: str) -> dict[str, str | None]:
    """The class and the message in ``Class: message`` or ``Class('message')``, without any traceback."""
    head, traceback, frames = text.partition(_TRACEBACK)
    if traceback and not head.strip():
        head = next((line for line in reversed(frames.splitlines()[1:]) if line[:1].strip()), text)
    head = head.strip()
    if match := _TYPED_MESSAGE.fullmatch(head):
        return {"type": match[1], "message": match[2] or match[4] or match[5] or None}
    return {"type": None, "message": head or None}


def _exceptions(
    columns: dict[str, pa.Array], events: pa.Table, con: duckdb.DuckDBPyConnection
) -> tuple[pa.Array, pa.Array]:
    """The type and message of each span's last exception event."""
    raised = events.filter(pc.ends_with(events["type"], "exception"))
    if not len(raised):
        nothing = pa.nulls(len(columns["span_id"]), TEXT)
        return nothing, nothing
    raised = raised[::-1]
    event_of = pc.index_in(span_keys(columns), span_keys(raised))
    details = Attributes(raised["attributes"], con)
    return details.label(names.ERROR_TYPE).take(event_of), details.label(names.ERROR_MESSAGE).take(event_of)


def reported_errors(results: pa.Array, is_tool: np.ndarray) -> pa.Array:
    """The error that each tool's result reports by itself, or null."""
    suspect = is_tool.copy()
    pattern = rf"{_ERROR_TEXT}|^\s*\{{(?s:.*){_ERROR_MEMBER}"
    suspect[is_tool] = mask(pc.match_substring_regex(results.filter(is_tool), pattern))
    return spread(translate(results.filter(suspect), _reported_error, _ERROR), suspect)


def _reported_error(result: str) -> dict[str, str | None] | None:
    if not result.lstrip().startswith("{"):
        return {"type": "tool_error", "message": result}
    value = structured(result)
    if not isinstance(value, dict):
        return None
    found: dict[str, Any] = {plain(key): member for key, member in value.items()}
    # LangChain and MCP wrap the result, and put their flag on the wrapper.
    if found.get("type") == "tool" and isinstance(found.get("data"), dict):
        found = found["data"]
    succeeded = found.get("success", found.get("ok"))
    error = found.get("error") or found.get("errormessage") or found.get("errorcode")
    if not error and not found.get("data") and found.keys() <= {"errors", "data", "message", "status", "code"}:
        error = found.get("errors")  # Beside anything else, a list of errors is the answer, as from a linter.
    stated = isinstance(error, str | dict | list | bool) and error and error not in _NO_ERROR
    flagged = found.get("iserror") is True or succeeded is False or str(found.get("status")).lower() == "error"
    if not flagged and (not stated or succeeded is True):
        return None
    details = {**found, **error, "error": None} if isinstance(error, dict) else found
    kind = details.get("errortype") or details.get("errorcode") or details.get("code")
    kind = kind or (error.get("type") if isinstance(error, dict) else None)
    match details:
        case {"error": str(said), "message": str(more)}:
            message = f"{said}: {more}"
        case {"error": str(said)} | {"errormessage": str(said)} | {"message": str(said)}:
            message = said
        case {"content": str(said)} | {"content": [{"text": str(said)}, *_]} | {"reason": str(said)}:
            message = said
        case _:
            message = result
    return {"type": as_text(kind) or "tool_error", "message": message}
