-- One row per run: its suite, task and outcome beside its sketch.
create table placed as
select
    trace_id, coalesce(runs.suite, named.suite) as suite, runs.task_id, outcome, outcome_source, started_at,
    sketches.* exclude (trace_id, prompt)
from runs
join sketches using (trace_id)
left join (select trace_id, suite from lots join suite_names using (lot)) as named using (trace_id);

-- One row per set of tools in a suite. It is `common` if it is among those that passing runs use most.
create table stored.toolsets as
select
    suite, toolset, tools, runs, passes,
    passes > 0 and row_number() over (partition by suite order by passes desc, tools) <= 100 as common
from (select suite, toolset, count(*) as runs, count(*) filter (outcome = 'success') as passes from placed group by all)
join tool_lists using (toolset)
order by suite, tools;
