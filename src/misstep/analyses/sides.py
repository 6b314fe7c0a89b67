"""A baseline and a candidate, from two filters."""

from misstep.errors import QueryError
from misstep.store import Selection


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


def _all_but(condition: str | None) -> str:
    return f"({condition}\n) is not true" if "--" in str(condition) else f"({condition}) is not true"
