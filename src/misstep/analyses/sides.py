"""A baseline and a candidate, from two filters."""

import numpy as np

from misstep.errors import QueryError
from misstep.stats.proportions import Codes, Mask
from misstep.store import Selection
from misstep.store.selection import bracketed

_FEW_TASKS, _MANY_RUNS = 20, 50


def two_sides(bench: Selection, baseline: str | None, candidate: str | None) -> tuple[Selection, Selection]:
    """The runs on each side. A filter that is left out means every run that the other one does not choose.

    Raises:
        QueryError: A side is empty, or a run is on both.
    """
    filters = {"baseline": baseline or _all_but(candidate), "candidate": candidate or _all_but(baseline)}
    old, new = (bench.where(condition) for condition in filters.values())
    for (name, condition), side in zip(filters.items(), (old, new), strict=True):
        if not side.rows("select 1 from traces limit 1"):
            raise QueryError(f"The {name} has no runs: none meets {condition}")
    if both := old.where(filters["candidate"]).rows("select count(*) from traces")[0][0]:
        raise QueryError(
            f"Both filters choose the same runs ({both:,} of them). Narrow one, or leave it out to mean all the rest."
        )
    return old, new


def tasks_are_kinds(task: Codes, is_candidate: Mask | None) -> bool:
    """Whether a few tasks are run so often that they are the kinds of traffic there are, not a sample of tasks."""
    tasks = task.max() + 1
    if tasks > _FEW_TASKS or len(task) < _MANY_RUNS * tasks:
        return False
    return is_candidate is None or bool(np.isin(task[is_candidate], task[~is_candidate]).mean() > 0.5)


def _all_but(condition: str | None) -> str:
    return f"{bracketed(condition or 'false')} is not true"
