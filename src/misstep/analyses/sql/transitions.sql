-- One row per (last_good, first_bad) at which a run failed. `traffic` counts runs, whatever their outcome.
with failed as (
    select last_good, first_bad, count(*) as failures from ($moves) group by all
),
calls as (
    from stored.calls semi join traces using (trace_id)
),
between_calls as (
    select coalesce(previous, 'start') as last_good, tool as first_bad, count(*) as runs from calls where new_move group by all
),
-- Turns of the model, the user and the grader can follow any call, so their traffic is all that got so far.
reached as (
    select tool as last_good, count(*) as runs from calls where first_success group by all
    union all
    select 'start', count(*) from traces
)
select
    last_good, first_bad, failures,
    greatest(coalesce(between_calls.runs, reached.runs), failures) as traffic,
    failures / traffic as rate
from failed
left join between_calls using (last_good, first_bad)
left join reached using (last_good)
order by failures desc, last_good, first_bad
