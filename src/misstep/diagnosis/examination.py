"""Stage 2: all that can be told from each run by itself, for a group of whole runs at once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from misstep.diagnosis import vocabulary
from misstep.engine import query
from misstep.sqltext import sql_file
from misstep.tables import TEXT, with_columns

DETECTORS = ("errors", "crashed_graders")


def examine(spans, events, runs, con, settings, detectors=()):
    run = pc.dictionary_encode(spans["trace_id"].combine_chunks()).indices
    row = np.arange(len(spans))
    is_model = pc.fill_null(pc.equal(spans["kind"], "model"), False).to_numpy()
    numbered = with_columns(
        spans, run=run, row=pa.array(row), turn=pa.array(np.maximum.accumulate(np.where(is_model, row, -1)))
    )
    names = pc.unique(
        pc.coalesce(spans["tool"], spans["name"]).filter(pc.equal(spans["kind"], "tool"))
    ).drop_null()
    con.register("numbered", numbered)
    con.register("events", events)
    con.register("runs", runs)
    con.register(
        "roles", pa.table({"tool": names, "role": pa.array(map(vocabulary.role, names.to_pylist()), TEXT)})
    )
    con.execute(sql_file(__package__, "steps.sql"))
    errors = query(con, sql_file(__package__, "errors.sql"))
    con.register(
        "errors",
        errors.append_column(
            "reading", pa.array(map(vocabulary.read_error, errors["clue"].to_pylist()), TEXT)
        ),
    )
    con.execute("create or replace temp table verdicts as " + sql_file(__package__, "verdicts.sql"))
    con.execute(
        "create or replace temp table noticed as "
        + " union all by name ".join(
            f"({sql_file(__package__, f'detectors/{name}.sql')})" for name in DETECTORS
        )
    )
    con.execute("create or replace temp table endings as " + sql_file(__package__, "endings.sql"))
    outcomes = query(con, sql_file(__package__, "outcomes.sql"))
    signs = query(
        con,
        "select trace_id, span_id, position, if(kind in ('tool','retrieval'), label, kind) as step, category, recovered, evidence, confidence::double as confidence, template from noticed join steps using (row) order by row",
    )
    for name in ("numbered", "events", "runs", "roles", "errors"):
        con.unregister(name)
    return {
        "runs": with_columns(runs, **{name: outcomes[name] for name in outcomes.column_names}),
        "signs": signs,
    }
