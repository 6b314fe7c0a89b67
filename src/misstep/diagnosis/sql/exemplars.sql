-- One row per passing run that stands for others, in each `scope` in which runs are compared:
--   task    repeats of one task
--   family  requests that differ only in their ids and numbers
--   tools   runs that use the same tools, as a last resort, and for learning habits where tasks are few
-- Each `key` has a few exemplars, so comparing costs the same however often a task is run. They are the earliest runs
-- with different routes, so that they show what may vary and seldom change when a day is added.
-- `copies` counts the passing runs that took the same route and `support` all that pass, both up to a few.
-- `understudy` is another run that took the route.
with passing as (
    select trace_id, suite, task_id, family, toolset, route, effects, signature,
        -- A run that a grader passed, and then one with no errors on the way, makes the better example.
        -- Where a grader passed any run of a task, those that nobody checked are left out altogether.
        (outcome_source <> 'evaluation', stumbles > 0, coalesce(epoch_us(started_at), 0), trace_id) as merit
    from placed
    where outcome = 'success' and trace_id not in (from tainted)
    qualify task_id is null or outcome_source = 'evaluation' or not bool_or(outcome_source = 'evaluation') over (partition by suite, task_id)
),
routes as (
    select suite, task_id, family, toolset, route, effects, count(*) as copies, min(merit) as merit,
        arg_min(signature, merit) as signature, max(trace_id) as high, min(trace_id) as low
    from passing
    group by all
),
scoped as (
    select suite, 'task' as scope, task_id as key, * exclude (suite) from routes where task_id is not null
    union all
    select suite, 'family', family, * exclude (suite) replace (toolset as route, toolset as effects) from routes where family is not null
    union all
    select suite, 'tools', toolset::varchar, * exclude (suite) from routes
    qualify row_number() over (partition by suite, toolset order by merit) <= 12
),
candidates as (
    select suite, scope, key, effects, toolset, sum(copies) as copies, min(merit) as merit, arg_min(signature, merit) as signature,
        max(high) as high, min(low) as low,
        row_number() over (partition by suite, scope, key, toolset order by min(merit)) as among_alike
    from scoped
    group by suite, scope, key, route, effects, toolset
)
select
    suite, scope, key,
    merit[4] as trace_id,
    nullif(if(low = merit[4], high, low), merit[4]) as understudy,
    row_number() over (partition by suite, scope, key order by merit[1], among_alike, merit) as rank,
    least(copies, 3)::bigint as copies,
    least(sum(copies) over (partition by suite, scope, key), 5)::bigint as support,
    signature,
    not merit[1] as verified,
    toolset,
    merit[3] as started
from candidates
qualify scope = 'tools' or rank <= 3 or (rank <= 5 and among_alike = 1)
order by suite, scope, key, rank
