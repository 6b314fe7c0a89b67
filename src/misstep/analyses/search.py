"""Finding runs by what they hold."""

import json
import re
from typing import TYPE_CHECKING

from misstep.errors import QueryError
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
    return bench.sql(sql_file(__package__, "sql/search.sql"), {"pattern": pattern(bench, text)})


def pattern(bench: Selection, text: str | int) -> str:
    """A regular expression, for DuckDB, that matches every way in which ``text`` may have been stored."""
    wanted = str(text).strip()
    if not wanted:
        raise QueryError("A search needs some text to look for.")
    terms = bench.redactor.search_terms(wanted)
    # Inside stored JSON, quotes are escaped, and so may be everything beyond ASCII.
    spellings = {json.dumps(term, ensure_ascii=ascii_only)[1:-1] for term in terms for ascii_only in (True, False)}
    return "(?i)" + "|".join(re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", term) for term in sorted({*terms, *spellings}))
