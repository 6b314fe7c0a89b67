-- One row per run: its steps and retries, and a flag for each thing that can befall a run.
with happenings as (
    select trace_id, category as what from findings
    where category in ('limit_hit', 'approval_timeout', 'unsupported_claim')
    union all
    -- A guardrail that is an event or an exception has no span of its own, but the evidence names it.
    select trace_id, 'guardrail_block' from findings where category = 'request_denied' and evidence ilike '%guardrail%'
    union all
    select trace_id, 'guardrail_block' from stored.spans
    semi join (from findings where category = 'request_denied') using (trace_id, span_id)
    where kind = 'guardrail'
    union all
    select trace_id, 'retry' from stored.calls where retry
    union all
    select trace_id, 'handoff' from stored.calls where role = 'handoff' and not failed
    union all
    select trace_id, 'approval' from ({approvals})
),
per_run as (
    select trace_id, list(what) as happened from happenings group by trace_id
)
select
    {of_run} {task} as task, weight,
    model_calls + tool_calls as steps,
    coalesce(len(list_filter(happened, lambda what: what = 'retry')), 0) as retries,
    coalesce('limit_hit' in happened, false) as limit_hit,
    coalesce('unsupported_claim' in happened, false) as unsupported_claim,
    coalesce('guardrail_block' in happened, false) as guardrail_block,
    coalesce('approval_timeout' in happened, false) as approval_timeout,
    coalesce('approval' in happened or 'approval_timeout' in happened, false) as approval,
    coalesce('handoff' in happened or regexp_matches(stop_reason, '(?i)hand.{{0,3}}off|escalat|human'), false) as handoff
from traces left join per_run using (trace_id)
