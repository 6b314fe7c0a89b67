-- One row per span of the runs that failed or are disputed: those that a cause or a dispute may sit on.
select trace_id, position, span_id, if(kind in ('tool', 'retrieval'), coalesce(tool, name, kind), kind) as step
from spans
semi join (select trace_id from placed where outcome = 'failure' union all select trace_id from disputes) using (trace_id)
