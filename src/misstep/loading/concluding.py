"""Stage 3: what can only be told by comparing runs, over the whole store."""

import pyarrow as pa

from misstep import diagnosis, engine
from misstep.settings import Settings
from misstep.sqltext import identifier, sql_file
from misstep.store import Commit
from misstep.store.catalog import create_table, create_view
from misstep.tables import TEXT

#: Outcomes and attributes that were joined from another file. Like labels, they cannot be derived again.
GRADES = pa.schema({"trace_id": TEXT, "outcome": TEXT, "attributes": TEXT})
#: Tables that a load keeps for itself. Every other table is a segment's, or was concluded from the segments.
_OWN_TABLES = ("sources", "rejects", "grades", "deletions")
_MEMORY_LIMIT = "1GB"


def conclude(commit: Commit, changed: pa.Table | None, settings: Settings) -> None:
    """Replace ``traces``, ``findings`` and ``failures``. With ``changed`` None, nothing is carried over."""
    segments = commit.manifest.segments
    names = [name for name in commit.manifest.tables if name not in _OWN_TABLES]
    concluded = [name for name in names if commit.manifest.tables[name][0] not in segments]
    with engine.connect(spill_to=commit.work / "spill") as con:
        con.execute(f"set memory_limit = '{_MEMORY_LIMIT}'; set parquet_metadata_cache = true")
        if changed is not None and concluded:
            con.execute("create schema previous")
            for name in concluded:
                create_view(con, f"previous.{identifier(name)}", commit.files(name))
        for name in concluded:
            del commit.manifest.tables[name]
        if not segments:
            return
        for name in set(names) - set(concluded):
            create_view(con, identifier(name), commit.files(name))
        if len(grades := commit.read("grades", GRADES)):
            create_table(con, "grades", grades)
            con.execute("alter view runs rename to recorded_runs")
            con.execute(sql_file(__package__, "graded.sql"))
        if changed is None:
            con.execute("create view changed as select trace_id from runs")
        else:
            create_table(con, "changed", changed)
        for name, rows in diagnosis.conclude(con, settings).items():
            commit.replace(name, rows)
