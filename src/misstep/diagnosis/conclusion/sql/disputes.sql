-- One row per run that a grader passed against the evidence. Either it did not do what was expected, or it made the
-- same changes as failed runs of its task make more often, while most passing runs make others.
create table disputes as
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
union all
select trace_id, verdict_position, evidence
from placed join contradicted using (signature)
where outcome = 'success' and outcome_source = 'evaluation';

-- One row per passing run that is no example to others.
create temp table tainted as
select trace_id from disputes
union
select trace_id from anomalies where not recovered and confidence >= 0.8 and (lasting or outcome_source <> 'evaluation');
