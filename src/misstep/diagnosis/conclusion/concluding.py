"""Stage 3: what can only be told by comparing runs, over the whole store.

All runs are handled in SQL, on hashes. Only failed runs whose cause is not plain are read into Python, each distinct
one once, and its cause is kept under a key of all that went into it, so that the next load can use it again.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from misstep.diagnosis.causes import answers
from misstep.diagnosis.causes.choice import Case, root_cause, why_unknown
from misstep.diagnosis.causes.suspects import Suspect
from misstep.diagnosis.comparison import habits, references
from misstep.diagnosis.comparison.references import Ask, Dossier
from misstep.diagnosis.conclusion import shapes, suites
from misstep.diagnosis.taxonomy import CATEGORIES, UNKNOWN
from misstep.engine import query
from misstep.redaction import Redactor
from misstep.settings import Settings
from misstep.sqltext import sql_file
from misstep.tables import COUNT, FAILURES, FINDINGS, REAL, TEXT, TRACES, conform, whole, with_columns

ShareOut = Callable[[Callable[..., pa.Table], list[tuple[Any, ...]]], Iterable[pa.Table]]

_CASES_PER_CALL, _TRACES_A_BATCH = 500, 16_384
_KEY = pa.uint64()
_CONTRADICTED = pa.schema({"signature": _KEY, "evidence": TEXT})
_REASONINGS = pa.schema(
    {"key": _KEY, "position": COUNT, "category": TEXT, "evidence": TEXT, "confidence": REAL, "reference": TEXT}
)


def conclude(
    con: duckdb.DuckDBPyConnection, settings: Settings, share_out: ShareOut
) -> dict[str, pa.Table | pa.RecordBatchReader]:
    """``traces``, ``findings`` and ``failures``, and the private tables that comparing runs on demand needs.

    Args:
        con: A connection of its own, with ``spans`` and the tables from `examine`, and perhaps the last results in
            schema ``previous``. The results are the same with and without those.
        settings: For redaction, to tell whether a user said in clear what an argument holds as a pseudonym.
        share_out: Gives the result of a function for each tuple of arguments, perhaps from other processes.
    """
    ask = functools.partial(query, con)
    _place_runs(con)
    con.register("departures", shapes.departures(ask(_sql("result_kinds"))))
    con.execute(_sql("anomalies"))
    _dispute_passes(con, ask)
    con.execute(f"create table stored.exemplars as {_sql('exemplars')}")
    con.register("learnt", _learn_habits(ask))
    con.execute("create table stored.habits as from learnt")
    con.execute(_sql("cases"))
    kept, new = _sort_cases(con, ask)
    redactor, reasoned = Redactor.from_settings(settings), [kept]
    with con.cursor() as aside, ThreadPoolExecutor(1) as pool:
        prepared = pool.submit(aside.execute, _sql("prepublish"))
        for dossier in references.dossiers(ask, new):
            reasoned += share_out(_reason, [(part, redactor) for part in dossier.parts(_CASES_PER_CALL)])
    prepared.result()
    reasonings = pa.concat_tables(reasoned).sort_by("key")
    con.register("reasonings", reasonings)
    con.register(
        "taxonomy", pa.Table.from_pylist([{"category": name, **entry._asdict()} for name, entry in CATEGORIES.items()])
    )
    con.execute(_sql("publish"))

    public = {table.name: conform(ask(f"from {table.name}"), table.schema) for table in (FINDINGS, FAILURES)}
    private = {name: ask(f"from stored.{name}") for name in ("exemplars", "habits", "toolsets")}
    return public | private | {"reasonings": reasonings, TRACES.name: _traces(con)}


def _sql(name: str) -> str:
    return sql_file(__package__, f"sql/{name}.sql")


def _place_runs(con: duckdb.DuckDBPyConnection) -> None:
    """Give every run its suite, and show the tables under the names that they will have in the store."""
    con.execute(f"create schema stored; {_sql('tool_lists')}; {_sql('lots')}")
    con.register("suite_names", suites.name_lots(con))
    con.execute(_sql("placed"))
    for name, source in (
        ("spans", "main.spans"),
        ("calls", "main.calls"),
        ("sketches", "placed"),
        ("traces", "placed"),
    ):
        con.execute(f"create view stored.{name} as from {source}")


def _dispute_passes(con: duckdb.DuckDBPyConnection, ask: Ask) -> None:
    """Make ``disputes``, the passes that the evidence contradicts, and ``tainted``, the runs that are no example."""
    doubted = ask(_sql("doubted_passes"))
    signatures = dict(zip(doubted["trace_id"].to_pylist(), doubted["signature"].to_pylist(), strict=True))
    found = ((run, answers.undeserved_pass(run)) for run in references.stream(ask, doubted))
    rows = [{"signature": signatures[run.trace_id], "evidence": evidence} for run, evidence in found if evidence]
    con.register("contradicted", pa.Table.from_pylist(rows, _CONTRADICTED))
    con.execute(_sql("disputes"))


def _learn_habits(ask: Ask) -> pa.Table:
    """One row per suite, with its habits as JSON."""
    sample = ask(_sql("sample")).to_pylist()
    runs = references.fetch(ask, (member["id"] for row in sample for member in row["members"]))
    tasks = defaultdict(list)
    for row in sample:
        tasks[row["suite"]].append(
            [runs[member["id"]] for member in row["members"] for _ in range(min(member["copies"], 2))]
        )
    learnt = {suite: msgspec.json.encode(habits.learn(groups)).decode() for suite, groups in tasks.items()}
    return pa.table({"suite": pa.array(learnt, TEXT), "habits": pa.array(learnt.values(), TEXT)})


def _sort_cases(con: duckdb.DuckDBPyConnection, ask: Ask) -> tuple[pa.Table, pa.Table]:
    """Of the distinct cases that are not plain: the reasonings kept from the last load, and the cases that are new.

    Makes ``keyed``, which gives each such run its key.
    """
    con.register("assigned", references.assign(ask, ask("select trace_id from cases where not plain")))
    con.execute("""
        create temp table keyed as
        select assigned.*, hash(key, scope, digest, habits) as key, signs, verdict, ended_normally
        from assigned join cases using (trace_id) left join stored.habits on habits.suite = assigned.suite
    """)
    kept = _REASONINGS.empty_table()
    if con.sql("from duckdb_views() where schema_name = 'previous' and view_name = 'reasonings'").fetchall():
        kept = conform(ask("from previous.reasonings semi join keyed using (key)"), _REASONINGS)
    new = ask(
        """from keyed anti join kept using (key)
        qualify trace_id = min(trace_id) over (partition by key)
        order by digest, trace_id""",
        kept=kept,
    )
    return kept, new


def _traces(con: duckdb.DuckDBPyConnection) -> pa.RecordBatchReader:
    """``traces``, a batch at a time, since all of it would take more memory than anything else in a large load."""
    disputed = whole(query(con, "from disputed")["trace_id"])
    batches = map(pa.table, con.cursor().sql("from suited_runs").to_arrow_reader(_TRACES_A_BATCH))
    done = (
        conform(with_columns(rows, disputed=pc.is_in(rows["trace_id"], disputed)), TRACES.schema) for rows in batches
    )
    return pa.RecordBatchReader.from_batches(TRACES.schema, (batch for rows in done for batch in rows.to_batches()))


def _reason(new: Dossier, redactor: Redactor) -> pa.Table:
    """The cause of each new case."""
    facts = zip(
        *(new.assigned[name].to_pylist() for name in ("key", "signs", "verdict", "ended_normally")), strict=True
    )
    rows = []
    for subject, (key, signs, verdict, ended_normally) in zip(new.subjects(), facts, strict=True):
        suspects = [Suspect(**sign) for sign in signs or ()]
        case = Case(subject.run, suspects, subject.passing, subject.known, redactor.mentions, verdict, ended_normally)
        cause = root_cause(case)
        found = cause._asdict() if cause else {"category": UNKNOWN, "evidence": why_unknown(case), "confidence": 0}
        rows.append(found | {"key": key})
    return pa.Table.from_pylist(rows, _REASONINGS)
