-- What every detector reads, for one group of whole runs. `run` and `row` number the runs and the spans in order.

-- One row per span. `turn` is the row of the latest model call up to here, in any run.
create or replace temp table steps as
select
    run, row, turn, trace_id, span_id, parent_id, position, kind, name, finish_reason, version, tool_call_id,
    epoch_ms(started_at) as start_ms,
    duration_ms,
    coalesce(tool, if(kind = 'model', 'the model call', name), kind) as label,
    coalesce(status = 'error', false) as failed,
    error_type,
    error_message,
    if(kind = 'model', null, input) as input,
    output,
    if(kind = 'model', null, nullif(attributes, '{}')) as attributes
from numbered;

-- One row per call of a tool or a retriever. `call` and `result` are hashes, null where nothing was recorded.
-- `side_effect` is the recorder's hint; `role` is what that, or else the tool's name, says the call does.
create or replace temp table calls as
select
    run, row, turn, label as tool, kind, failed, input, output, tool_call_id,
    if(contains(attributes, 'side_effect'), try_cast(attributes ->> '/tool.side_effect' as boolean), null) as side_effect,
    case
        when kind = 'retrieval' or not side_effect then 'read'
        when side_effect and named.role in ('read', 'unknown') then 'write'
        else coalesce(named.role, 'unknown')
    end as role,
    if(input is null, null, hash(label, input)) as call,
    if(output is null, null, hash(output)) as result,
    not failed and coalesce(strlen(output) < 120 and regexp_full_match(
        output,
        '(?i)\[\]|\{\}|no (results?|match\w*)( found)?\.?'
        '|\{("\w+": ?(0|null|false|"ok"), ?)*"(results?|items|data|rows|hits|matches|doc\w*|records)": ?\[\](, ?"\w+": ?(0|null|false|"ok"))*\}'
    ), false) as empty
from steps
left join roles as named on named.tool = steps.label
where kind in ('tool', 'retrieval');

-- One row per run. Each column but `trace_id` is a row of `steps`, or null if the run has no such span.
create or replace temp table landmarks as
select
    run,
    any_value(trace_id) as trace_id,
    min(row) as first_row,
    coalesce(min(row) filter (parent_id is null), min(row) filter (kind = 'agent')) as root,
    max(row) filter (kind = 'model') as last_model,
    max(row) filter (kind = 'model' and not failed) as last_reply,
    max(row) filter (kind in ('tool', 'retrieval')) as last_call,
    max(row) filter (kind = 'user') as last_user,
    max(row) filter (kind = 'approval') as last_approval
from steps
group by run;

-- A text as it is quoted in evidence: on one line, and short.
create or replace temp macro brief(text) as
    if(length(text) > 160, left(text, 159) || '…', text).regexp_replace('\s+', ' ', 'g');

-- What a call is about: its first argument that looks like an id.
create or replace temp macro subject(arguments) as
    regexp_extract(arguments, ': ?"([^" ]*\d[^" ]*)"', 1);
