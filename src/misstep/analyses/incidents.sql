-- One row per run: its steps and retries, and a flag for each thing that can befall a run.
with noted as (
    select
        trace_id,
        bool_or(category = 'limit_hit') as limit_hit,
        bool_or(category = 'approval_timeout') as approval_timeout,
        bool_or(category = 'unsupported_claim') as unsupported_claim,
        -- A guardrail that is an event or an exception has no span of its own, but the evidence names it.
        bool_or(category = 'request_denied' and (
            evidence ilike '%guardrail%'
            or (trace_id, span_id) in (select (trace_id, span_id) from spans where kind = 'guardrail')
        )) as guardrail_block
    from findings
    where category in ('limit_hit', 'approval_timeout', 'unsupported_claim', 'request_denied')
    group by trace_id
),
called as (
    select trace_id, count(*) filter (retry) as retries, bool_or(role = 'handoff' and not failed) as handed_off
    from stored.calls
    where retry or role = 'handoff'
    group by trace_id
),
asked as (
    select distinct trace_id, true as asked from ({approvals})
)
select
    {keys} task, weight,
    model_calls + tool_calls as steps,
    coalesce(retries, 0) as retries,
    coalesce(columns(['limit_hit', 'approval_timeout', 'unsupported_claim', 'guardrail_block']), false),
    coalesce(handed_off or regexp_matches(stop_reason, '(?i)hand.{{0,3}}off|escalat|human'), false) as handoff,
    coalesce(asked or noted.approval_timeout, false) as approval
from (select {of_run} {task} as task, trace_id, weight, model_calls, tool_calls, stop_reason from traces)
left join noted using (trace_id)
left join called using (trace_id)
left join asked using (trace_id)
