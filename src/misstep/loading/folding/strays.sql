-- One row per trace in `candidates` (model spans) that is nothing but a second record of another trace's call.
with calls as materialized (
    select
        *,
        row_number() over (order by trace_id, span_id) as row,
        0 as scope,
        parent_id is null and min(span_id) over run = max(span_id) over run as may_move
    from candidates
    window run as (partition by trace_id)
),
twins as (
{twins}
)
select
    stray.trace_id,
    stray.span_id,
    twin.trace_id as new_trace_id,
    -- A stray that is loaded again meets its own adopted copy.
    if(twin.span_id = stray.span_id, twin.parent_id, twin.span_id) as new_parent_id
from twins
join calls as stray on stray.row = inner_row
join calls as twin on twin.row = outer_row
where stray.trace_id <> twin.trace_id and outer_row not in (select inner_row from twins)
