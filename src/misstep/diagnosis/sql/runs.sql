-- One row per span of the chosen runs, in no order: the fields of a `Step` that comparing runs needs.
select
    trace_id,
    span_id,
    position,
    kind,
    coalesce(tool, name, kind) as name,
    status is not distinct from 'error' as failed,
    if(kind = 'other' or (kind = 'agent' and span_id = 'run'), null, input) as input,
    if(kind in ('agent', 'other'), null, output) as output,
    version,
    side_effect,
    error_message
from (from stored.spans where trace_id in $chosen)
left join (select trace_id, position, side_effect from stored.calls where side_effect is not null and trace_id in $chosen)
    using (trace_id, position)
