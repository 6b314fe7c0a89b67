"""When the failure rate changed."""

import itertools
from typing import TYPE_CHECKING

import numpy as np

from misstep.stats.changes import find_changes
from misstep.store import Selection

if TYPE_CHECKING:
    import pandas as pd


def change_points(bench: Selection, *, confidence: float = 0.95) -> "pd.DataFrame":
    """The times at which the failure rate stepped up or down. Runs with no clock or no outcome are left out.

    Returns:
        A row per change, in order, and none if the rate held steady: the likeliest time ``at``, the ``earliest`` and
        ``latest`` that fit, ``n_before``, ``rate_before``, ``n_after`` and ``rate_after`` as far as the neighbouring
        changes, and ``p_value``.
    """
    import pandas as pd

    runs = bench.arrow(
        """select started_at, outcome = 'failure' as failed, weight from traces
        where outcome <> 'unknown' and started_at is not null order by started_at, hash(trace_id)"""
    ).to_pandas()
    failed, weight = runs.failed.to_numpy(), runs.weight.to_numpy()
    changes = find_changes(failed, weight, confidence=confidence)
    edges = [0, *(change.place for change in changes), len(runs)] if changes else []
    n = np.diff(edges).astype(int)
    rate = np.array([np.average(failed[a:b], weights=weight[a:b]) for a, b in itertools.pairwise(edges)])
    times = runs.started_at.array
    return pd.DataFrame(
        {
            "at": times[[change.place for change in changes]],
            "earliest": times[[change.earliest - 1 for change in changes]],
            "latest": times[[change.latest for change in changes]],
            "n_before": n[:-1],
            "rate_before": rate[:-1],
            "n_after": n[1:],
            "rate_after": rate[1:],
            "p_value": np.array([change.p_value for change in changes]),
        }
    )
