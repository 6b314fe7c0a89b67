"""Whether each span failed, and with what error."""

import re
from http import HTTPStatus
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from misstep.arrays import among, first_known, known, mask, matching, only, span_keys, spread, translate
from misstep.conventions import names
from misstep.conventions.content import structured, tool_message
from misstep.conventions.lookup import Attributes
from misstep.conventions.names import plain
from misstep.jsontext import as_text, first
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
_TRUE, _FALSE = ("true", "True"), ("false", "False")
_ERROR = pa.struct({"type": TEXT, "message": TEXT})

_CLASS = r"(?:\w+\.)*([A-Z]\w*(?:Error|Exception|Exceeded|Interrupt|Timeout)|ParentCommand)"
_TRACEBACK = "Traceback (most recent call last)"
_TYPED_MESSAGE = re.compile(rf"""{_CLASS}(?::\s*(.*)|\((['"])(.*)\3,?\)|\((.*)\)|)""", re.DOTALL)
_HTTP_PHRASES = "|".join(["(?:Client|Server) Error", *(code.phrase for code in HTTPStatus if code >= 400)])
_FAILED = ("failed", "failure", "fail", "timeout", "timed_out", "rate_limited")
_HTTP_CODES = ("statuscode", "httpstatus", "httpstatuscode", "status", "code")
#: All that a reply holds when it is about the call itself, and not about some record.
_ENVELOPE = frozenset(
    (*_HTTP_CODES, "statustext", "body", "headers", "detail", "details", "message", "msg", "reason", "title", "type")
) | {"url", "requestid", "retryafter", "retryable", "timestamp"}
#: How a result in plain text begins when it reports an error. "Error rates fell" is not one.
_ERROR_TEXT = (
    rf"^\s*(?:(?:{_CLASS}|Exception)[:(]|(?i:\[error\]|(?:tool |mcp )?error(?: code)?(?: -?\d+)?\s*(?::|- ))"
    r"|Error (?:executing|calling|running|invoking|while|in) |An error occurred|<(?:tool_(?:use_)?)?error[ >]"
    r"|Failed to \w+|(?:Unable to|Could not) (?:connect|reach)\b|Connection (?:refused|reset)"
    r"|Rate limit (?:exceeded|reached)"
    r"|(?:Request|Command|Operation|Connection|Tool(?: call| execution)?) (?:failed|timed out)\b"
    rf"|HTTP(?:/[\d.]+| [eE]rror)? [45]\d\d\b|[45]\d\d:? (?:{_HTTP_PHRASES})\b"
    r"|Traceback \(most recent call last\)|(?:错误|失败)[:：])"
)
#: Members that may mark a structured result as an error. Only results that have one are decoded.
_ERROR_MEMBER = (
    r"""["'](?:(?:is_?[eE]rror)["']: ?[tT]|[eE]rror(?:s|_?[mM]essage|_?[cC]ode)?["']: ?(?:[tT{]|["'][^"']|\[[^\]])"""
    r"""|(?:success|ok)["']: ?[fF]|status["']: ?["'](?i:error|fail|time|rate_)"""
    r"""|(?i:(?:http_?)?status(?:_?code)?|code)["']: ?["']?[45]\d\d\b"""
    r"""|(?:exit_?[cC]ode|return_?[cC]ode)["']: ?-?[1-9])"""
)


class _Errors(NamedTuple):
    """What one source says about each span's error."""

    type: pa.Array
    message: pa.Array

    def exists(self) -> np.ndarray:
        return known(self.type) | known(self.message)


def settle_status(
    columns: dict[str, pa.Array], attributes: Attributes, events: pa.Table, con: duckdb.DuckDBPyConnection
) -> dict[str, pa.Array]:
    """Set ``status`` and the error columns. Returns, by attribute name, what they have no room for."""
    kind, output = columns["kind"], columns["output"]
    word, meaning = _status_words(columns["status"], attributes)
    stated = _Errors(
        _stated(first_known(columns["error_type"], attributes.label(names.ERROR_TYPE))),
        _stated(first_known(columns["error_message"], attributes.label(names.ERROR_MESSAGE))),
    )
    raised = _exceptions(columns, events, con)
    is_tool = among(kind, ["tool"])
    reported = _Errors(*reported_errors(output, is_tool).flatten())

    failed = among(meaning, ["error", "named error"]) | reported.exists()
    failed |= among(attributes.label(names.FAILED_FLAG), _TRUE)
    failed |= among(attributes.label(names.SUCCEEDED_FLAG, is_tool), _FALSE)
    # An exception on a span with no status may have been handled, unless nothing came back.
    unanswered = among(kind, ["tool", "model"]) & ~known(output)
    failed |= (~known(meaning) | among(meaning, ["unset"])) & (stated.exists() | (raised.exists() & unanswered))
    # A grader's "failed" with no error beside it is its verdict, not a crash.
    graded = among(kind, ["eval"]) & ~stated.exists() & ~raised.exists()
    verdict = translate(only(word, graded), _verdict)
    failed &= ~known(verdict)

    recorded = _Errors(only(word, among(meaning, ["named error"])), only(output, is_tool & failed))
    (error_type, message), traceback = _describe(failed, stated, raised, recorded, reported)
    steering = among(error_type, names.CONTROL_FLOW)
    unfinished = among(meaning, ["unfinished"]) & ~known(columns["parent_id"])
    stop_reason = translate(error_type, names.CONTROL_FLOW.get), only(word, unfinished)
    columns.update(
        status=pa.array(["ok", "error"]).take((failed & ~steering).astype(np.int8)),
        error_type=only(error_type, ~steering),
        error_message=only(message, ~steering),
        output=first_known(output, verdict),
        run_stop_reason=first_known(columns["run_stop_reason"], *stop_reason),
    )
    unusual = among(meaning, ["unfinished", "something else"])
    return {"status": only(word, unusual), "exception.stacktrace": only(traceback, ~raised.exists())}


def _status_words(recorded: pa.Array, attributes: Attributes) -> tuple[pa.Array, pa.Array]:
    """Each span's status as recorded, or as in its attributes if it was left unset, and what that word means."""
    meaning = translate(recorded, _meaning).dictionary_encode()
    in_attributes = attributes.label(names.STATUS, ~known(meaning) | among(meaning, ["unset"]))
    if not known(in_attributes).any():
        return recorded, meaning
    word = first_known(in_attributes, recorded)
    return word, translate(word, _meaning).dictionary_encode()


def _describe(
    failed: np.ndarray, stated: _Errors, raised: _Errors, recorded: _Errors, reported: _Errors
) -> tuple[_Errors, pa.Array]:
    """The best type and message for each failed span, and the message as it was where a traceback is cut off."""

    def best(*candidates: pa.Array) -> pa.Array:
        return first_known(*(candidate.filter(failed) for candidate in candidates))

    said = best(only(stated.message, ~among(stated.message, _TRUE)), raised.message, reported.message, recorded.message)
    in_message = _Errors(*translate(said, split_error, _ERROR).flatten())
    types = first_known(best(stated.type, raised.type), in_message.type, best(recorded.type, reported.type))
    traceback = only(said, mask(pc.match_substring(said, _TRACEBACK)))
    return _Errors(spread(translate(types, _short_type), failed), spread(in_message.message, failed)), spread(
        traceback, failed
    )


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
    return only(texts, ~among(texts, _NO_ERROR))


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


def _exceptions(columns: dict[str, pa.Array], events: pa.Table, con: duckdb.DuckDBPyConnection) -> _Errors:
    """The type and message of each span's last exception event."""
    raised = events.filter(pc.ends_with(events["type"], "exception"))
    if not len(raised):
        nothing = pa.nulls(len(columns["span_id"]), TEXT)
        return _Errors(nothing, nothing)
    raised = raised[::-1]
    event_of = pc.index_in(span_keys(columns), span_keys(raised))
    details = Attributes(raised["attributes"], con)
    return _Errors(*(details.label(name).take(event_of) for name in (names.ERROR_TYPE, names.ERROR_MESSAGE)))


def reported_errors(results: pa.Array, is_tool: np.ndarray) -> pa.Array:
    """The error that each tool's result reports by itself, or null."""
    suspect = matching(results, is_tool, rf"{_ERROR_TEXT}|^\s*\{{(?s:.*){_ERROR_MEMBER}")
    return spread(translate(results.filter(suspect), _reported_error, _ERROR), suspect)


def _reported_error(result: str) -> dict[str, str | None] | None:
    if not result.lstrip().startswith("{"):
        return {"type": "tool_error", "message": result}
    value = structured(result)
    if not isinstance(value, dict):
        return None
    found: dict[str, Any] = {plain(key): member for key, member in (tool_message(value) or value).items()}
    # An exit status alone may be the answer, as when grep finds nothing.
    if (code := found.get("exitcode") or found.get("returncode")) and (said := found.get("stderr")):
        return {"type": f"exit {code}", "message": as_text(said)}
    if found.keys() <= _ENVELOPE and (refusal := _error_in_envelope(found)):
        return refusal
    # Beside an id and its history, "failed" and the error describe the job or order that was asked about.
    if str(found.get("status")).lower() in _FAILED and _is_a_record(value):
        return None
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


def _error_in_envelope(found: dict[str, Any]) -> dict[str, str | None] | None:
    said = as_text(first(found, ("detail", "details", "message", "msg", "reason", "body", "statustext", "title")))
    for name in _HTTP_CODES:
        # A bare `code` or `status` may be an area code or a count.
        if re.fullmatch(r"[45]\d\d", str(found.get(name))) and (said or name not in ("status", "code")):
            return {"type": f"HTTP {found[name]}", "message": said}
    status = str(found.get("status")).lower()
    if said and status in _FAILED:
        return {"type": "tool_error" if status.startswith("fail") else status, "message": said}
    return None


def _is_a_record(value: dict[str, Any]) -> bool:
    """Whether an object has an id of its own, and the times of a thing that was there before the call."""
    names = {plain(key) for key in value} - {"requestid", "traceid"}
    has_id = any(name.endswith("id") for name in names)
    return has_id and not names.isdisjoint(("startedat", "finishedat", "completedat", "endedat", "updatedat"))
