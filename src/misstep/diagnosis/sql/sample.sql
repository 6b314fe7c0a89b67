-- One row per task whose passing runs teach the habits of its suite. Each tool is shown by a few tasks, so that rare
-- tools are learnt too and the cost does not grow with the store. Where tasks are not repeated, single runs serve.
with groups as (
    select suite, scope, key, min(started) as started, sum(copies) > 1 as repeated,
        list_sort(list({'rank': rank, 'id': trace_id, 'copies': copies})) as members
    from stored.exemplars
    where scope in ('task', 'tools')
    group by all
),
shown as (
    select distinct suite, scope, key, unnest(tools) as tool
    from (select suite, scope, key, toolset from stored.exemplars) join stored.toolsets using (suite, toolset)
),
picked as (
    select suite, scope, key from groups join shown using (suite, scope, key)
    qualify row_number() over (partition by suite, tool order by scope, not repeated, started, key) <= 16
)
select suite, unnest(if(scope = 'task', [members], [[struct_update(member, copies := 1)] for member in members])) as members
from groups semi join picked using (suite, scope, key)
order by all
