"""Percentiles that allow for sampling weights."""

from collections.abc import Mapping

from misstep.analyses.groups import Keys

LATENCY = {"p50_ms": 0.5, "p95_ms": 0.95, "p99_ms": 0.99}


def with_run(keys: Keys, rows: str) -> str:
    """SQL for ``rows``, a relation with a ``trace_id``, beside each run's ``weight`` and keys.

    The join is most of the cost of a question about spans, so it is left out where it would add nothing.
    """
    if keys.of_run or keys.is_weighted:
        return f"(from {rows} join (select {keys.of_run} trace_id, weight from traces) using (trace_id))"
    return f"(select *, 1.0 as weight from {rows})"


def percentiles(keys: Keys, rows: str, levels: Mapping[str, float] = LATENCY) -> str:
    """SQL for a row per group: its keys, ``n`` known values, and each of ``levels`` under its name.

    ``rows`` is a query for the keys, ``value`` and ``weight``. Between equally weighted values, percentiles are
    interpolated as in NumPy; otherwise each is the first value at which the running weight reaches its level.
    """
    selected = "".join(f"{alias}, " for alias in keys.aliases)
    if not keys.is_weighted:
        named = ", ".join(f"found[{place}] as {name}" for place, name in enumerate(levels, 1))
        return f"""select {selected} n, {named} from (
            select {selected} count(value) as n, quantile_cont(value, {list(levels.values())}) as found
            from ({rows}) group by all
        )"""
    named = ", ".join(f"min(value) filter (reached >= {level} - 1e-12) as {name}" for name, level in levels.items())
    return f"""select {selected} count(value) as n, {named} from (
        select *, sum(counted) over (peers order by value rows unbounded preceding) / sum(counted) over peers as reached
        from (select *, if(value is null, 0, weight) as counted from ({rows}))
        window peers as (partition by {selected} true)
    ) group by all"""
