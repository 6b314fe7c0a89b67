-- One row per failed run whose root cause is known: the move on which it went wrong.
select cause.trace_id, coalesce(arg_max(good.tool, good.position), 'start') as last_good, cause.step as first_bad
from (select trace_id, step, position from failures join stored.spans using (trace_id, span_id)) as cause
left join stored.calls as good on good.trace_id = cause.trace_id and good.position < cause.position and not good.failed
group by cause.trace_id, cause.step
