-- One row per run that a grader passed, although it made the same changes as failed runs of its task do more often,
-- and most passing runs make others.
with groups as (
    select suite, task_id, effects, toolset, expected,
        count(*) filter (outcome = 'success') as passes,
        count(*) filter (outcome = 'failure') as fails,
        min(trace_id) filter (outcome = 'failure') as twin
    from placed
    where outcome_source = 'evaluation' and task_id is not null and expected is null
    group by all
),
odd as (
    from (select *, max(passes) over task as most, arg_max(effects, (passes, effects)) over task as usual
        from groups window task as (partition by suite, task_id))
    where passes > 0 and fails > passes and most > 2 * passes and effects <> usual
)
select trace_id, verdict_position as position,
    format('The grader passed a run that made the same changes as failed run {}, and not those of most passing runs.', twin) as evidence
from placed join odd using (suite, task_id, effects, toolset)
where outcome = 'success' and outcome_source = 'evaluation'
