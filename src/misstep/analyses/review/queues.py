"""Which runs to label."""

from typing import TYPE_CHECKING

from misstep.errors import QueryError
from misstep.sqltext import sql_file
from misstep.store import Selection
from misstep.store.selection import as_filter
from misstep.store.vocabulary import choices

if TYPE_CHECKING:
    import pandas as pd

#: The named queues, as conditions on what the rules said, so that labelling a run never changes a queue.
_QUEUES = {
    "sample": "rule.outcome = 'failure'",
    "all": "true",
    "unknown": "rule.outcome = 'unknown' or cause.layer = 'unknown'",
    "disputed": "rule.disputed",
}


def is_random(bench: Selection, queue: str) -> bool:
    """Whether labels from this queue may correct the shares.

    A draw from a filtered selection may not: a label does not record what it was drawn from, so it would later
    be taken to speak for the whole store.
    """
    return queue in ("sample", "all") and bench.filter is None


def review_queue(bench: Selection, queue: str = "sample", *, size: int = 50, seed: int = 0) -> "pd.DataFrame":
    """Runs to review, in a random order that is the same every time, so that a review can be taken up again.

    Args:
        queue: ``"sample"`` for runs that the rules call failed, ``"all"`` for runs of any outcome, ``"unknown"``
            for those whose outcome or cause the rules could not tell, ``"disputed"`` for verdicts that the
            evidence contradicts, or a SQL filter on ``traces``.
        size: At most this many. A larger size extends the same queue.
        seed: Another seed gives another draw.

    Returns:
        A row a run: ``trace_id``; the rules' ``outcome``, ``layer``, ``category`` and ``confidence``;
        ``sampled``, to pass to `label`; and ``done``.
    """
    if size < 1:
        raise QueryError(f"A queue holds at least one run, not {size}.")
    queue = as_filter(bench, queue) or "sample"
    try:
        source = bench if queue in _QUEUES else bench.where(queue)
    except QueryError:
        if not queue.isidentifier():
            raise
        raise QueryError(f"{queue!r} is no queue. {choices(queue, tuple(_QUEUES))} Or give a SQL filter.") from None
    query = sql_file(__package__, "queue.sql").format(condition=_QUEUES.get(queue, "true"))
    return source.sql(query, {"sampled": is_random(bench, queue), "seed": str(seed), "size": size})
