-- One row per run that holds a match for $pattern anywhere: its row of `traces`, and the first span that does.
with in_spans as (
    select trace_id, arg_min(span_id, position) as span_id
    from spans
    where regexp_matches(input, $pattern) or regexp_matches(output, $pattern) or regexp_matches(attributes, $pattern)
        or regexp_matches(concat_ws(chr(10), span_id, name, tool, error_type, error_message, tool_call_id, response_id), $pattern)
    group by trace_id
),
in_events as (
    select trace_id, min(span_id) as span_id
    from events
    where regexp_matches(concat_ws(chr(10), event_id, type, attributes), $pattern)
    group by trace_id
)
select trace_id, coalesce(in_spans.span_id, in_events.span_id) as span_id, traces.* exclude (trace_id)
from traces
left join in_spans using (trace_id)
left join in_events using (trace_id)
where in_spans.trace_id is not null or in_events.trace_id is not null
    or regexp_matches(concat_ws(chr(10), trace_id, session_id, task_id, tenant, user_id, attributes), $pattern)
order by started_at, trace_id
