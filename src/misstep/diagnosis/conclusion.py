"""Stage 3: what can only be told by comparing runs, over the whole store.

All runs are handled in SQL, on hashes. Only failed runs whose cause is not plain are read into Python, each distinct
one once, and its cause is kept under a key of all that went into it, so that the next load can use it again.
"""

import functools
from collections import defaultdict

import duckdb
import msgspec
import pyarrow as pa

from misstep.diagnosis import habits, references, shapes, suites, wording
from misstep.diagnosis.alignment import EXTRA, closest
from misstep.diagnosis.causes import Case, root_cause
from misstep.diagnosis.references import Ask, Subject
from misstep.diagnosis.standard import Harm, Standard
from misstep.diagnosis.suspects import Suspect
from misstep.diagnosis.taxonomy import CATEGORIES, UNKNOWN
from misstep.engine import query
from misstep.redaction import Redactor
from misstep.settings import Settings
from misstep.sqltext import sql_file
from misstep.tables import COUNT, FAILURES, FINDINGS, REAL, TEXT, TRACES, conform

_KEY = pa.uint64()
_DISPUTES = pa.schema({"signature": _KEY, "evidence": TEXT})
_REASONINGS = pa.schema(
    {"key": _KEY, "position": COUNT, "category": TEXT, "evidence": TEXT, "confidence": REAL, "reference": TEXT}
)


def conclude(con: duckdb.DuckDBPyConnection, settings: Settings) -> dict[str, pa.Table]:
    """``traces``, ``findings`` and ``failures``, and the private tables that comparing runs on demand needs.

    Args:
        con: A connection of its own, with ``spans`` and the tables from `examine`, and perhaps the last results in
            schema ``previous``. The results are the same with and without those.
        settings: For redaction, to tell whether a user said in clear what an argument holds as a pseudonym.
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
    reasonings = _reason(con, ask, Redactor.from_settings(settings))
    con.register("reasonings", reasonings)
    con.register(
        "taxonomy", pa.Table.from_pylist([{"category": name, **entry._asdict()} for name, entry in CATEGORIES.items()])
    )
    con.execute(_sql("publish"))

    public = {table.name: conform(ask(f"from {table.name}"), table.schema) for table in (TRACES, FINDINGS, FAILURES)}
    private = {name: ask(f"from stored.{name}") for name in ("exemplars", "habits", "toolsets")}
    return public | private | {"reasonings": reasonings}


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
    unexpected = "from placed where outcome = 'success' and outcome_source = 'evaluation' and effects <> expected"
    doubted = ask(f"select signature, min(trace_id) as trace_id {unexpected} group by signature order by 2").to_pydict()
    signatures = dict(zip(doubted["trace_id"], doubted["signature"], strict=True))
    rows = []
    for run in references.stream(ask, doubted["trace_id"]):
        if expected := Standard.expected(run, {}):
            alignment = closest(run, expected)
            # Expected actions often leave out bookkeeping, so an extra call counts only if it surely changes something.
            wrong = (
                pair
                for pair in alignment.differences(Harm.SURE)
                if pair.kind != EXTRA or (alignment.place(pair).role == "write")
            )
            if pair := next(wrong, None):
                evidence = f"The grader passed a run that did not do as expected. {wording.describe(alignment, pair)}"
                rows.append({"signature": signatures[run.trace_id], "evidence": evidence})
    con.register("contradicted", pa.Table.from_pylist(rows, _DISPUTES))
    con.execute(f"""
        create temp table disputes as
        select trace_id, verdict_position as position, evidence from (select * {unexpected}) join contradicted using (signature)
        union all ({_sql("odd_passes")});
        create temp table tainted as
        select trace_id from disputes
        union select trace_id from anomalies where not recovered and confidence >= 0.8 and (lasting or outcome_source <> 'evaluation')
    """)


def _learn_habits(ask: Ask) -> pa.Table:
    """One row per suite. Habits are learnt again only if the sample that they come from has changed."""
    sample = ask(_sql("sample")).to_pylist()
    runs = references.fetch(ask, (member["id"] for row in sample for member in row["members"]))
    tasks = defaultdict(list)
    for row in sample:
        tasks[row["suite"]].append(
            [runs[member["id"]] for member in row["members"] for _ in range(min(member["copies"], 2))]
        )
    learnt = {suite: msgspec.json.encode(habits.learn(groups)).decode() for suite, groups in tasks.items()}
    return pa.table({"suite": pa.array(learnt, TEXT), "habits": pa.array(learnt.values(), TEXT)})


def _reason(con: duckdb.DuckDBPyConnection, ask: Ask, redactor: Redactor) -> pa.Table:
    """The cause of each distinct case that is not plain. Makes ``keyed``, which gives each such run its key."""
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
        "from keyed anti join kept using (key) qualify trace_id = min(trace_id) over (partition by key) order by digest, trace_id",
        kept=kept,
    )
    facts = zip(*(new[name].to_pylist() for name in ("key", "signs", "verdict", "ended_normally")), strict=True)
    rows = []
    for subject, (key, signs, verdict, ended_normally) in zip(references.subjects(ask, new), facts, strict=True):
        suspects = [Suspect(**sign) for sign in signs or ()]
        cause = root_cause(
            Case(subject.run, suspects, subject.passing, subject.known, redactor.mentions, verdict, ended_normally)
        )
        found = (
            cause._asdict()
            if cause
            else {"category": UNKNOWN, "evidence": _why_unknown(subject, suspects), "confidence": 0}
        )
        rows.append(found | {"key": key})
    return pa.concat_tables([kept, pa.Table.from_pylist(rows, _REASONINGS)]).sort_by("key")


def _why_unknown(subject: Subject, signs: list[Suspect]) -> str:
    """What was missing for a diagnosis."""
    run, passing = subject.run, subject.passing
    lacks = []
    if not any(step.input or step.output for step in run.steps if step.kind != "eval"):
        lacks.append("no messages, arguments or results were recorded")
    if not (passing and passing.alike) and "expected_actions" not in run.expectation:
        lacks.append("there is no passing run of this task to compare with")
    reason = ", and ".join(lacks) or "its calls do not depart from those of passing runs"
    errors = "".join(f"{sign.evidence} " for sign in signs[-1:] if sign.is_error and not sign.recovered)
    return f"{errors}No step shows what went wrong: {reason}."
