-- Every error but deliberate interrupts, on the span where it arose, and whether the run got past it.
-- All attempts of a retry chain get a finding; the first one tells of the others.
with own as (
    select errors.*, kind in ('tool', 'retrieval', 'model') as is_call from errors
),
error as (
    select run, row, request, kind, label, parent_id, own.input, text, template, reading, start_ms + duration_ms as end_ms, call, role,
        subject(own.input) as subject
    from own left join (select row, call, role from calls) using (row)
    where reading <> 'interrupt' and not exists (
        from own as inner_error
        where inner_error.run = own.run and inner_error.row <> own.row and if(
            own.is_call,
            -- A call's own error stands above its plumbing's. A wrapper's only passes one on, unless it is a limit.
            inner_error.is_call and inner_error.parent_id = own.span_id,
            (inner_error.parent_id = own.span_id and own.reading <> 'limit_hit')
                or (inner_error.row > own.row and inner_error.reading = own.reading)
        )
    )
),
neighbour as (
    select run, row, span_id, kind, failed, start_ms from steps semi join errors using (run)
),
afterwards as (
    select
        error.row,
        -- After a hiccup only the same work counts as a retry; after a refusal, a corrected call does.
        bool_or(
            not later.failed and later.tool = error.label and (
                later.call = error.call or error.reading not in ('timeout', 'rate_limit', 'outage')
                or subject(later.input) is not distinct from error.subject
            )
        ) as retried,
        -- A change can only be made up for by another change, and a read by any work that went on without it.
        bool_or(case
            when later.failed then error.role in ('read', 'unknown') and later.role in ('write', 'unknown') and later.tool <> error.label
            when error.role = 'write' then later.role in ('write', 'unknown') and later.tool <> error.label
                and subject(later.input) is not distinct from error.subject
            when error.role = 'message' then later.role = 'message' and later.tool <> error.label
            else later.role not in ('handoff', 'message') and not later.empty and later.tool <> error.label
                and (later.first_success or later.role <> 'read')
        end) as bypassed,
        bool_or(not later.failed and later.role not in ('handoff', 'message')) as went_on
    from error join calls as later on later.run = error.run and later.row > error.row
        -- Far on in a long run, only the very same call has a bearing on the error.
        and (later.row < error.row + 300 or later.call = error.call)
    group by all
),
judged as (
    select
        error.*,
        coalesce(case
            when parent.kind in ('tool', 'retrieval', 'model') and not parent.failed then true
            when error.kind = 'model' then last_reply > error.row
            when error.kind in ('tool', 'retrieval') then retried
            when error.row = root then false
            when error.kind = 'agent' then last_start.start_ms >= error.end_ms and last_reply > error.row
            else last_call > error.row or (parent.row <> root and not parent.failed)
        end, false) as repaired,
        -- An apology at the end shows that going on did not make up for a breakdown.
        coalesce(bypassed and error.kind in ('tool', 'retrieval'), false) and not (
            error.run in (select run from answers where declines) and reading in ('timeout', 'rate_limit', 'outage', 'tool_error')
        ) as bypassed,
        went_on,
        error.kind not in ('tool', 'retrieval', 'model') as outside_calls,
        error.row = root as is_root
    from error
    join landmarks using (run)
    left join afterwards using (row)
    left join neighbour as parent on parent.run = error.run and parent.span_id = error.parent_id
    left join neighbour as last_start on last_start.row = last_reply
    -- A refusal by a guardrail or an approver is a decision, which `denials.sql` reports.
    where error.kind not in ('guardrail', 'approval') or reading in ('timeout', 'rate_limit', 'outage')
),
-- "Not found" and "invalid" are the fault of whoever came up with the value that the error is about.
culprits as (
    select
        row,
        unnest(arg_min(
            {'field': field, 'value': value, 'origin': origin, 'source': source, 'from_user_span': from_user_span},
            (not contains(lower(text), lower(value)), origin is distinct from 'nowhere', not is_id, origin, field, value)
        ))
    from origins join errors using (run, row)
    where case reading
        when 'not_found' then is_id or origin = 'user' or value ^@ '<' or contains(text, value)
        else (origin = 'nowhere' and is_id) or (origin in ('user', 'nowhere') and (
            contains(lower(text), lower(field))
            or (contains(text, value) and regexp_matches(text, '(?i)invalid|valid |malformed|format'))
        ))
    end
    group by row
),
named as (
    select
        *,
        case
            when kind = 'approval' and reading = 'timeout' then 'approval_timeout'
            when reading not in ('not_found', 'refused') then reading
            when kind not in ('tool', 'retrieval') then 'tool_error'
            when regexp_matches(text, '(?i)file.?not.?found|no such file|enoent')
                and not contains(input, regexp_extract(text, '[\w.-]*/[\w./-]+|\w+\.[a-z]{2,4}\b').split_part('/', -1)) then 'missing_dependency'
            when origin = 'user' or (value ^@ '<' and origin is null) then 'bad_value'
            when origin = 'listed' and reading = 'not_found' then 'data_changed'
            when origin = 'nowhere' and reading = 'not_found' then 'invented_argument'
            else 'invalid_call'
        end as category
    from judged left join culprits using (row)
),
blamed as (
    select
        *,
        case
            when category = 'bad_value' and from_user_span then source
            -- It is the request that lacks the right, unless the agent's own credentials are at fault.
            when category = 'not_authorised' and not regexp_matches(text, '(?i)401|token|credential|api.?key|authentica') then request
        end as cause,
        case
            when category = 'bad_value' then format(' The user gave {} {}.', field, value)
            when category = 'data_changed' then format(' An earlier result had given {} {}.', field, value)
            when origin = 'nowhere' then format(' Neither the user nor a result gave {} {}.', field, value)
            when origin is null and category = 'invalid_call' and reading = 'not_found' then ' The trace does not show where its arguments came from.'
        end as provenance,
        origin is null and reading = 'not_found' and category = 'invalid_call' as untraced
    from named
)
select
    row,
    cause,
    category,
    repaired or bypassed as recovered,
    concat(case when is_root then 'The run' when kind = 'model' then 'The model call' else label end, ' failed: ', rtrim(text, '.'), case
        when outside_calls then '.'
        when repaired then '. A later attempt succeeded.'
        when bypassed then '. The run went on without it.'
        when count(*) over rest > 1 then format('. It was tried {} times in vain.', count(*) over rest)
        when count(*) over chain > 1 then '. That was the last attempt.'
        else '. It was never retried.'
    end, provenance) as evidence,
    case
        when repaired then 0
        when bypassed or reading = 'limit_hit' then 0.45
        when is_root and category = 'tool_error' then 0.2
        when untraced or (outside_calls and category = 'tool_error') then 0.35
        when category in ('tool_error', 'invalid_call', 'data_changed') then 0.6
        when category in ('bad_value', 'invented_argument') then 0.8
        when went_on then 0.75
        else 0.9
    end as confidence,
    not (repaired or bypassed) as fatal,
    template
from blamed
window chain as (partition by run, label, repaired), rest as (chain order by row rows between current row and unbounded following)
