"""Stage 3: what can only be told by comparing runs, over the whole store."""

import functools

import pyarrow as pa

from misstep import diagnosis, engine
from misstep.loading.workers import Workers
from misstep.settings import Settings
from misstep.sqltext import identifier, sql_file
from misstep.store import Commit
from misstep.store.catalog import create_view
from misstep.tables import FAILURES, TEXT, TRACES

#: Outcomes and attributes that were joined from another file. Like labels, they cannot be derived again.
GRADES = pa.schema({"trace_id": TEXT, "outcome": TEXT, "attributes": TEXT})
#: What had been concluded about runs whose content is deleted, so that old rates and causes do not shift.
REMEMBERED = pa.schema(
    [TRACES.schema.field(name) for name in ("trace_id", "suite", "task_id", "outcome", "outcome_source")]
    + [FAILURES.schema.field(name) for name in ("span_id", "layer", "category", "confidence", "fix", "step")]
)
#: Each is applied to ``runs`` by the SQL file of its name, in this order.
OVERRIDES = {"remembered": REMEMBERED, "grades": GRADES}
#: Tables that a load keeps for itself. Every other table is a segment's, or was concluded from the segments.
_OWN_TABLES = ("sources", "rejects", "deletions", *OVERRIDES)
_MEMORY_PER_THREAD_MB = 250
_STEP = "Comparing runs"


def conclude(commit: Commit, settings: Settings, pool: Workers, *, afresh: bool) -> None:
    """Replace ``traces``, ``findings`` and ``failures``. ``afresh`` reuses no earlier conclusion."""
    pool.announce(_STEP)
    pa.default_memory_pool().release_unused()  # what the workers are done with
    segments = commit.manifest.segments
    names = [name for name in commit.manifest.tables if name not in _OWN_TABLES]
    concluded = [name for name in names if commit.manifest.tables[name][0] not in segments]
    with engine.connect(spill_to=commit.work / "spill") as con:
        ((threads,),) = con.sql("select current_setting('threads')").fetchall()
        # Past this limit DuckDB spills, which only a store of many millions of spans makes it do.
        con.execute(
            f"set memory_limit = '{max(threads, 2) * _MEMORY_PER_THREAD_MB}MB'; set parquet_metadata_cache = true"
        )
        if concluded and not afresh:
            con.execute("create schema previous")
            for name in concluded:
                create_view(con, f"previous.{identifier(name)}", commit.files(name))
        for name in concluded:
            del commit.manifest.tables[name]
        for name in set(names) - set(concluded):
            create_view(con, identifier(name), commit.files(name))
        overrides = [name for name in OVERRIDES if name in commit.manifest.tables]
        for name in overrides:
            create_view(con, name, commit.files(name))
            con.execute(f"alter view runs rename to runs_before_{name}")
            con.execute(sql_file(__package__, f"{name}.sql"))
        tables = diagnosis.conclude(con, settings, functools.partial(pool.run, _STEP, 0))
        if "remembered" in overrides:
            causes = sql_file(__package__, "remembered_causes.sql")
            tables["failures"] = engine.query(con, causes, found=tables["failures"])
        for name, rows in tables.items():
            commit.replace(name, rows)
