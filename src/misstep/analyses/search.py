"""Finding runs by what they hold."""

import json
import re
from typing import TYPE_CHECKING, NamedTuple

from misstep.errors import QueryError
from misstep.redaction import PSEUDONYM
from misstep.sqltext import sql_file
from misstep.store import Selection

if TYPE_CHECKING:
    import pandas as pd


def find(bench: Selection, text: str | int) -> "pd.DataFrame":
    """The runs that hold ``text`` in an id, name, message, argument, result, error, attribute or event.

    Letter case is ignored. A value that was redacted is found too, given in full and under the store's key.
    This reads all stored text, so it is slower than a filter on ``traces``.

    Returns:
        The rows of ``traces``, oldest first, with ``span_id``: the first span that holds the text, if one does.
    """
    return bench.sql(sql_file(__package__, "sql/search.sql"), patterns(bench, text)._asdict())


class Patterns(NamedTuple):
    """Regular expressions, for DuckDB. Each has a fixed start, which makes two scans quicker than one for both."""

    words: str
    pseudonyms: str

    @property
    def either(self) -> str:
        return f"{self.words}|{self.pseudonyms}"  # Python takes a flag only at the start


def patterns(bench: Selection, text: str | int) -> Patterns:
    """Every way in which ``text`` may have been stored."""
    wanted = str(text).strip()
    if not wanted:
        raise QueryError("A search needs some text to look for.")
    terms = set(bench.store.redactor.search_terms(wanted))
    pseudonyms = {term for term in terms - {wanted} if PSEUDONYM.fullmatch(term)}
    words = terms - pseudonyms
    # Inside stored JSON, quotes are escaped, and so may be everything beyond ASCII.
    words |= {json.dumps(term, ensure_ascii=ascii_only)[1:-1] for term in words for ascii_only in (True, False)}
    return Patterns(f"(?i){_any_of(words)}", _any_of(pseudonyms))


def _any_of(texts: set[str]) -> str:
    return "|".join(re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", text) for text in sorted(texts))
