"""The columns that hold one of a few words, and those words as people type them."""

import difflib

from misstep.errors import QueryError
from misstep.tables import LAYERS, OUTCOMES

WORDS = {
    "outcome": OUTCOMES,
    "outcome_source": ("label", "evaluation", "status", "inferred"),
    "layer": (*LAYERS, "unknown"),
}

#: The category, in ``failures``, of a run that a person put in a layer and no category.
UNCATEGORISED = "uncategorised"


def word_of(column: str, text: str) -> str:
    """The word of ``column`` that ``text`` is, in any case."""
    if (word := text.strip().lower()) in WORDS[column]:
        return word
    raise QueryError(f"{text!r} is no {column}. {choices(text, WORDS[column])}")


def choices(text: str, allowed: tuple[str, ...]) -> str:
    """What to type in place of ``text``."""
    nearest = "".join(f"Did you mean {word!r}? " for word in difflib.get_close_matches(text.lower(), allowed, n=1))
    return f"{nearest}Choose from: {', '.join(allowed)}."
