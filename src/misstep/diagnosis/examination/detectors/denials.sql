-- A guardrail, an approver or a permission check that said no, and any action that went ahead all the same.
with decisions as (
    select
        gates.*, errors.text as error,
        coalesce(regexp_matches(lower(said), '^(time.?out|timed.out|expired)\b') or regexp_matches(gates.text, '": ?"(time.?out|timed.out|expired)"'), false) as expired,
        coalesce(
            if(kind in ('guardrail', 'approval'), failed and reading not in ('timeout', 'rate_limit', 'outage', 'interrupt'), reading = 'request_denied')
            or regexp_matches(lower(said), '^(denied|deny|rejected|declined|blocked|block)\b')
            or regexp_matches(gates.text, '(approved|allowed|authori[sz]ed|granted|permitted|passed|eligible)": ?false'
                '|(blocked|denied|triggered)": ?true|(decision|status|result|outcome|action|verdict)": ?"(denied|deny|rejected|reject|declined|blocked|block)"'),
            false
        ) as denied
    from gates left join (select row, text, reading from errors) as errors using (row)
),
denials as (
    select
        *,
        (select min(row) from decisions as later
         where later.run = denial.run and later.row > denial.row and later.label = denial.label
            and not (later.denied or later.expired or later.failed)) as granted
    from decisions as denial
    where denied or (expired and not failed)
),
defiances as (
    select denial.row as denial, min(action.row) as row, arg_min(action.tool, action.row) as tool
    from denials as denial
    join calls as action on action.run = denial.run and action.row > denial.row and action.row < coalesce(granted, action.row + 1)
    where not action.failed and action.row not in (select row from gates) and (
        (action.role <> 'read' and contains(concat(lower(denial.label), ' ', denial.text), lower(action.tool)))
        -- A denial that names no tool is taken to be about the next change.
        or (action.role = 'write' and denial.kind <> 'tool' and not regexp_matches(denial.text, '(tool|tool.name|action)": ?"(?:[a-z]+[_.])+[a-z]+"'))
        or (action.role = 'write' and denial.kind = 'tool' and not denial.failed)
    )
    group by all
)
select
    denials.row,
    if(denied, 'request_denied', 'approval_timeout') as category,
    granted is not null or defiances.row is not null as recovered,
    concat(label, if(denied, ' said no', ' got no answer in time'), ': ' || rtrim(coalesce(error, brief(said)), '.'), '.') as evidence,
    if(recovered, 0, 0.6) as confidence,
    false as lasting
from denials left join defiances on defiances.denial = denials.row
where not (failed and kind not in ('guardrail', 'approval'))  -- errors.sql has those
union all
select defiances.row, 'ignored_denial', false, format('{} went ahead although {} had not allowed it.', tool, label), 0.9, true
from defiances join denials on defiances.denial = denials.row
