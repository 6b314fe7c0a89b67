"""File formats: from bytes to raw spans and events. ``raw.py`` has the contract that each reader keeps."""

from misstep.readers import (
    atif,
    chat,
    claude_code,
    console,
    inspect_log,
    jaeger,
    langfuse,
    langsmith,
    mapped,
    mlflow,
    native,
    openai_agents,
    otlp,
    phoenix,
    tau,
)
from misstep.readers.raw import Reader
from misstep.readers.suggestion import suggest as advice
from misstep.settings import Settings

__all__ = ["advice", "available"]


def available(settings: Settings) -> list[Reader]:
    """The readers in the order in which they are offered a record: the most particular first.

    Some remember what they have read, so each unit of work asks for its own.
    """
    platforms = (otlp, console, jaeger, phoenix, mlflow, langsmith, langfuse, inspect_log, atif, claude_code, tau)
    own = mapped.reader(settings)
    return [
        *(platform.READER for platform in platforms),
        openai_agents.reader(),
        *([own] if own else []),
        native.READER,
        chat.reader(),
        chat.MESSAGES_READER,
    ]
