-- One row per run, in order of trace_id: the columns of `traces` that follow from its spans by counting.
-- A sum is null if no span knows the amount. `root` is the number of the row that stands for the whole run.
with ranked as (
    -- What a run is about is best said by its root, then by an agent span, then by its earliest span.
    select *, position + ((parent_id is not null)::bigint << 33) + ((kind <> 'agent')::bigint << 32) as rank
    from steps
),
calls_per_model as (
    select trace_id, model, count(*) as calls, min(position) as first_call
    from steps where model is not null and kind = 'model'
    group by all
),
main_model as (
    select trace_id, arg_max(model, (calls << 32) - first_call) as main_model from calls_per_model group by all
),
versions as (
    select
        trace_id,
        list_sort(list(version) filter (kind in ('model', 'plan'))).array_to_string(', ') as prompt_version,
        list_sort(list(version) filter (kind in ('tool', 'retrieval'))).array_to_string(', ') as tool_version,
        list_sort(list(version) filter (kind = 'eval')).array_to_string(', ') as grader_version
    from (
        select distinct trace_id, version, case kind when 'plan' then 'model' when 'retrieval' then 'tool' else kind end as kind
        from steps where version is not null
    )
    group by all
),
totals as (
    select
        trace_id,
        arg_min(row, rank) as root,
        arg_min(columns('^run_(.*)'), rank) as "\1",
        arg_min(model, rank) as any_model,
        min(started_at) as started_at,
        max(epoch_us(started_at) + coalesce(duration_ms, 0) * 1000) - epoch_us(min(started_at)) as clocked_us,
        -- With no clock, a root's own duration stands, or else its steps are laid end to end.
        max(duration_ms) filter (parent_id is null) as root_ms,
        sum(duration_ms) as summed_ms,
        count(*) as span_count,
        count(*) filter (kind = 'model') as model_calls,
        count(*) filter (kind = 'tool') as tool_calls,
        count(*) filter (kind = 'tool' and status = 'error') as tool_errors,
        sum(columns('_tokens$'))::bigint,
        sum(cost_usd) as cost_usd
    from ranked
    group by trace_id
)
select
    * exclude (weight),
    coalesce(nullif(clocked_us, 0) / 1000, root_ms, summed_ms) as duration_ms,
    coalesce(main_model, any_model) as model,
    if(weight > 0 and isfinite(weight), weight, 1) as weight
from totals
left join main_model using (trace_id)
left join versions using (trace_id)
order by trace_id
