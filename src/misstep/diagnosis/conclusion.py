"""Stage 3: what can only be told by comparing runs."""

import pyarrow as pa

from misstep.diagnosis.taxonomy import CATEGORIES
from misstep.engine import query
from misstep.tables import FAILURES, FINDINGS, TRACES, conform


def conclude(con, settings):
    categories = pa.Table.from_pylist(
        [{"category": name, **entry._asdict()} for name, entry in CATEGORIES.items()]
    )
    signs = "(select * replace (if(category in ('not_found', 'refused'), 'invalid_call', category) as category) from signs)"
    traces = query(
        con,
        "select * replace (false as disputed, coalesce(suite, 'default') as suite) from runs order by trace_id",
    )
    findings = query(
        con,
        f"from {signs} join categories using (category) order by trace_id, position",
        categories=categories,
    )
    failures = query(
        con,
        f"""select trace_id, span_id, layer, categories.category, coalesce(evidence, title) as evidence, coalesce(confidence, 0) as confidence, 'rule' as source, fix, step
        from runs left join (from {signs} where not recovered qualify row_number() over (partition by trace_id order by confidence desc, position) = 1) as sign using (trace_id)
        join categories on categories.category = coalesce(sign.category, 'unknown') where outcome = 'failure' order by trace_id""",
        categories=categories,
    )
    return {
        "traces": conform(traces, TRACES.schema),
        "findings": conform(findings, FINDINGS.schema),
        "failures": conform(failures, FAILURES.schema),
    }
