-- `failures`, one row per failed run as before, with the cause that was found while the run still had its content.
select failures.* replace (
    if(earlier.layer is null, failures.span_id, earlier.span_id) as span_id,
    coalesce(earlier.layer, failures.layer) as layer,
    coalesce(earlier.category, failures.category) as category,
    if(earlier.layer is null, failures.evidence, 'Diagnosed before the content of this run was deleted.') as evidence,
    coalesce(earlier.confidence, failures.confidence) as confidence,
    coalesce(earlier.fix, failures.fix) as fix,
    if(earlier.layer is null, failures.step, earlier.step) as step
)
from found as failures
left join remembered as earlier using (trace_id)
order by trace_id
