-- What every detector reads, for one group of whole runs. `run` and `row` number the runs and the spans in order.

-- A text as it is quoted in evidence: on one line, and short.
create temp macro brief(text) as
    if(length(text) > 160, left(text, 159) || '…', text).regexp_replace('\s+', ' ', 'g');

-- What a call is about: its first argument that looks like an id.
create temp macro subject(arguments) as regexp_extract(arguments, ': ?"([^" ]*\d[^" ]*)"', 1);

-- A hash of a call that ignores spacing and the order of arguments.
create temp macro gist(tool, arguments) as
    hash(tool, list_sort(string_split(replace(trim(arguments, '{}'), ' ', ''), ',')));

-- One row per span. `turn` is the row of the latest model call up to here, in any run.
-- A model call's prompt is left behind in `numbered`, since it repeats the whole conversation.
create temp table steps as
select
    run, row, turn, span_id, parent_id, kind, finish_reason, version,
    epoch_ms(started_at) as start_ms,
    duration_ms,
    coalesce(if(kind = 'model', 'the model call', coalesce(tool, name)), kind) as label,
    coalesce(status = 'error', false) as failed,
    error_type,
    error_message,
    if(kind = 'model', null, input) as input,
    output,
    if(kind <> 'model' or status = 'error' or contains(attributes, 'trunc'), attributes, null) as attributes,
    tool_call_id
from numbered;

-- One row per call of a tool or a retriever. `call` and `result` are hashes, null where nothing was recorded.
-- `side_effect` is the recorder's hint; `role` is what that, or else the tool's name, says the call does.
create temp table calls as
select
    run, row, turn, label as tool, failed, input, output, attributes, tool_call_id, start_ms,
    if(contains(attributes, 'side_effect'), try_cast(attributes ->> '/tool.side_effect' as boolean), null) as side_effect,
    case
        when named.role = 'handoff' then 'handoff'
        when kind = 'retrieval' or not side_effect then 'read'
        when side_effect and named.role in ('read', 'unknown') then 'write'
        else coalesce(named.role, 'unknown')
    end as role,
    if(input is null, null, hash(label, input)) as call,
    if(output is null, null, hash(output)) as result,
    case when not failed and strlen(output) < 160 and (contains(output, '[]') or output = '{}' or output[1] in ('n', 'N') or output ^@ '"No')
        then regexp_full_match(
            output,
            '(?i)\[\]|\{\}|"?no (results?|match\w*|\w+ found)( found)?\.?"?'
            '|\{("(query|q|status|total|count)": ?(0|"[^"]*"), ?)*"\w+": ?\[\](, ?"\w+": ?(0|null|false|"ok"))*\}'
        )
        else false
    end as empty
from steps
left join roles as named on named.tool = steps.label
where kind in ('tool', 'retrieval');

-- One row per run. Each column but `trace_id` is a row of `steps`, or null if the run has no such span.
create temp table landmarks as
select * from (
    select
        run,
        min(row) as first_row,
        coalesce(min(row) filter (parent_id is null), min(row) filter (kind = 'agent')) as root,
        min(row) filter (kind = 'model') as first_model,
        max(row) filter (kind = 'model') as last_model,
        max(row) filter (kind = 'model' and not failed) as last_reply,
        max(row) filter (kind in ('tool', 'retrieval')) as last_call,
        max(row) filter (kind = 'approval') as last_approval
    from steps
    group by run
)
join (select run, trace_id, stop_reason from numbered_runs) using (run);

-- One row per event that says something about a run's course, on its span or else on the root.
create temp table happenings as
select run, coalesce(step.row, root, first_row) as row, place, lower(type) as type, event.attributes
from numbered_events as event
join landmarks using (trace_id)
left join steps as step using (run, span_id);

-- One row per anomaly. A detector selects `row`, `category`, `recovered`, `evidence` and `confidence`, and any others.
create temp table noticed (
    row bigint,                     -- the span where it shows
    category varchar,
    recovered boolean,
    evidence varchar,
    confidence double,              -- that this is the root cause, should the run have failed; 0 rules it out
    cause bigint,                   -- the span to blame, if it is an earlier one
    fatal boolean default false,    -- a run that nobody graded has failed
    lasting boolean default false,  -- it stands even if a grader passed the run
    template varchar,               -- of an error's message
    habit varchar,                  -- it is no anomaly if this is how the agent usually goes about it
    verb varchar,                   -- it is no anomaly unless some tool that makes changes has this in its name
    layer varchar,                  -- given by users' detectors only; the rest follow the taxonomy
    fix varchar
);
