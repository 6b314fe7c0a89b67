"""File formats: from bytes to raw spans and events. ``raw.py`` has the contract that each reader keeps."""

from typing import Any

from misstep.readers import chat, console, jaeger, native, otlp, phoenix, tau
from misstep.readers.raw import Reader
from misstep.settings import Settings


def available(settings: Settings) -> list[Reader]:
    """The readers in the order in which they are offered a record: the most particular first."""
    return [
        otlp.READER,
        console.READER,
        jaeger.READER,
        phoenix.READER,
        tau.READER,
        native.READER,
        chat.READER,
        chat.MESSAGES_READER,
    ]


def advice(sample: list[dict[str, Any]]) -> str:
    """How to load records like these, which no reader knows."""
    return "Fields found: " + ", ".join(sorted({key for record in sample for key in record}))
