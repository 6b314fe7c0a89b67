"""Single recorded values in the columns' terms, for formats that are read one record at a time."""

import hashlib
import re
from datetime import UTC, datetime
from typing import Any

import msgspec

from misstep.jsontext import first, mapping
from misstep.messages import read_message, unwrap
from misstep.readers.times import spelt_time

EVALUATION = "gen_ai.evaluation.result"
TIMES = ("timestamp", "created_at", "createdAt", "created", "time", "ts")
USAGES = ("usage_metadata", "usageMetadata", "usage", "token_usage")
TRIALS = ("trial", "trial_id", "trial_index", "epoch", "attempt", "repeat", "rollout", "seed")

#: A UUID, hash, clock reading or provider's id has a long run like this. ``17`` and ``task-3`` do not.
_UNIQUE = re.compile(r"(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z0-9]{16}|[0-9a-f]{8}-[0-9a-f]{4}-|\d{12}")


def digest(value: Any) -> str:
    """An id from content alone: whitespace, key order and the file's name do not change it."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def looks_unique(recorded: Any) -> bool:
    """Whether an id is of a sort that will not come round again in another file."""
    return isinstance(recorded, str) and bool(_UNIQUE.search(recorded))


def is_stamped(message: Any) -> bool:
    """Whether a message has a time or an id that no other trial can share."""
    message = unwrap(mapping(message))
    ids = (message.get("id"), *(call.id for call in read_message(message).tool_calls))
    return bool(first(message, TIMES)) or any(map(looks_unique, ids))


def opening(messages: list[Any]) -> list[Any]:
    """The shortest start that tells a log from every other, so that its digest holds as it grows."""
    return next((messages[: index + 1] for index, message in enumerate(messages) if is_stamped(message)), messages)


def instant(value: Any) -> datetime | None:
    """A written time, or one since the epoch in any unit. No zone means UTC."""
    if value is None or isinstance(value, datetime):
        return value
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            try:
                time = datetime.fromisoformat(value)
            except ValueError:
                time = spelt_time(value)
            return time if time.tzinfo else time.replace(tzinfo=UTC)
        seconds = float(value)
        while seconds >= 1e11 and seconds != float("inf"):
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        return None


def elapsed_ms(start: datetime | None, end: datetime | None) -> float | None:
    return (end - start).total_seconds() * 1000 if start and end and end >= start else None


def timing(start: Any, end: Any) -> dict[str, Any]:
    """The ``started_at`` and ``duration_ms`` columns."""
    started = instant(start)
    return {"started_at": started, "duration_ms": elapsed_ms(started, instant(end))}


def failure(error: Any) -> dict[str, Any]:
    """The status columns for an error given as text or as an object; none if there was no error."""
    if not error:
        return {}
    if isinstance(error, dict):
        message = first(error, ("message", "msg", "error", "detail")) or error
        return {"status": "error", "error_type": first(error, ("type", "code")), "error_message": message}
    return {"status": "error", "error_message": None if error is True else error}


def usage(recorded: Any) -> dict[str, Any]:
    """The token columns from a provider's own ``usage`` object."""
    if not recorded or not isinstance(recorded, dict):
        return {}
    details = mapping(
        first(recorded, ("prompt_tokens_details", "input_tokens_details", "input_token_details", "details"))
    )
    read = first(recorded, ("cache_read_input_tokens", "cacheReadInputTokens"))
    written = first(recorded, ("cache_creation_input_tokens", "cacheWriteInputTokens"))
    prompt = first(recorded, ("prompt_tokens", "promptTokens", "promptTokenCount", "prompt_token_count"))
    if prompt is None and (fresh := first(recorded, ("input_tokens", "inputTokens"))) is not None:
        beside = 0 if details else int(read or 0) + int(written or 0)  # Anthropic and Bedrock leave the cache out
        prompt = int(fresh) + beside
    generated = first(recorded, ("completion_tokens", "output_tokens", "completionTokens", "outputTokens"))
    if (
        generated is None
        and (answer := first(recorded, ("candidatesTokenCount", "candidates_token_count"))) is not None
    ):
        generated = int(answer) + int(first(recorded, ("thoughtsTokenCount", "thoughts_token_count")) or 0)
    if read is None:
        read = first(recorded, ("cachedContentTokenCount", "cached_content_token_count", "prompt_cache_hit_tokens"))
    return {
        "input_tokens": prompt,
        "output_tokens": generated,
        "cache_read_tokens": first(details, ("cached_tokens", "cache_read")) if read is None else read,
        "cache_write_tokens": first(details, ("cache_write_tokens", "cache_creation")) if written is None else written,
    }


def verdict(name: Any, score: Any, explanation: Any = None) -> dict[str, Any]:
    """The attributes of an evaluation whose result is a flag, a number or a word.

    A flag stays ``true`` or ``false``: only the evaluation's name tells which of them is the good news.
    """
    label = str(score).lower() if isinstance(score, bool) else None
    try:
        value = float(score)
    except (TypeError, ValueError, OverflowError):
        label, value = score if isinstance(score, str) else None, None
    return {
        "gen_ai.evaluation.name": name,
        "gen_ai.evaluation.score.label": label,
        "gen_ai.evaluation.score.value": value,
        "gen_ai.evaluation.explanation": explanation or None,
    }
