-- One row per span of the chosen runs, in no order: the fields of a `Step` that comparing runs needs.
-- A prompt repeats the conversation, so it is fetched only where the user's words may be nowhere else.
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
    if(kind = 'tool' and contains(attributes, 'side_effect'), try_cast(attributes ->> '/tool.side_effect' as boolean), null)
        as side_effect,
    error_message
from stored.spans
where $chosen
