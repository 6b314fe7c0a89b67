-- One row per argument value worth tracing: those of calls that changed something, were turned down or found nothing.
-- `origin` is where the value first showed: user, result, prompt, or nowhere. It is null if the trace cannot tell,
-- because the request or a result was not recorded, or because redaction may have replaced the value on one side only.
-- `source` is the row that it came from. `lookalike` is a number with the same digits that a result did hold.
with traced as (
    select run, row, turn, tool, input, failed or empty as fruitless
    from calls
    where input ^@ '{' and (
        (role in ('write', 'message') and not failed) or empty
        or row in (select row from errors where reading in ('not_found', 'refused'))
    )
),
members as (
    select run, row, turn, tool, fruitless, unnest(regexp_extract_all(input, '"\w+": ?\[?(?:"[^"\\]{2,80}"|[\d.]+)')) as member
    from traced
),
arguments as (
    select
        run, row, turn, tool,
        split_part(member, '"', 2) as field,
        member[-1] <> '"' as is_number,
        trim(member[strpos(member, ':') + 1:], ' ["') as spelt,
        if(is_number and spelt like '%.0', spelt[:-3], spelt) as value,
        not is_number and regexp_matches(value, '^[^ <]*\d[^ ]*$') and not regexp_matches(value, '^\d{4}-\d\d-\d\d|^\d\d?:\d\d') as is_id
    from members
    where fruitless or (strlen(value) > 2 and (is_number or is_id))
),
-- Most values are found in a result as they stand. Only the others need the closer look below.
doubtful as (
    from arguments as argument
    where row in (select row from traced where fruitless) or not exists (
        from calls as earlier
        where earlier.run = argument.run and earlier.row < argument.row and not earlier.failed
            and contains(earlier.output, argument.value)
    )
),
said as (
    select run, row, kind, lower(if(kind in ('user', 'agent'), input, output)) as text
    from steps semi join doubtful using (run)
    where kind not in ('model', 'eval', 'plan') and not (failed and kind <> 'agent')
    union all
    select run, row, kind, lower(input) from numbered
    where row in (select turn from doubtful union select first_model from landmarks semi join doubtful using (run))
),
searched as (
    select
        argument.*,
        arg_min({'row': said.row, 'kind': kind}, (
            -- A prompt repeats the results before it, so it counts only where nothing else has the value.
            kind = 'model' and said.row <> first_model, kind = 'agent', said.row
        )) filter (contains(text, ltrim(lower(value), '#$')) or (is_number and contains(replace(text, ',', ''), value))) as found,
        min(said.row) filter (is_number and kind in ('tool', 'retrieval') and list_has_any(
            regexp_extract_all(text, '\d+\.\d+|\d+'), [printf('%.10g', try_cast(value as double) * scale) for scale in [0.01, 0.1, 10, 100]]
        ) and contains(text, '"' || lower(field) || '"') or (is_number and kind = 'tool' and strlen(value) > 3 and not contains(value, '.')
            and (contains(text, value[:-3] || '.' || value[-2:]) or contains(text, value[:-2] || '.' || value[-1:])))) as lookalike_source,
        any_value(first_model) as first_model,
        bool_or(kind in ('user', 'agent', 'model') and text is not null) as heard,
        bool_or(kind = 'user') as has_user_span,
        bool_or(kind in ('tool', 'retrieval') and text is null) as deaf
    from doubtful as argument
    join landmarks using (run)
    left join said on said.run = argument.run and said.row < argument.row
    group by all
)
select
    run, row, tool, field, value, is_id, is_number,
    case
        when found.kind = 'user' then 'user'
        when found.kind in ('agent', 'model') and has_user_span then 'prompt'
        when found.kind = 'agent' or found.row = first_model then 'user'
        when found.kind = 'model' then 'prompt'
        when found is not null then 'result'
        when heard and not deaf and not value ^@ '<' then 'nowhere'
    end as origin,
    found.row as source,
    found.kind = 'user' as from_user_span,
    lookalike_source,
    (
        select min(number) from (select unnest(regexp_extract_all(output, '\d+\.\d+|\d+')) as number from calls where calls.row = lookalike_source)
        where trim(replace(number, '.', ''), '0') = trim(replace(value, '.', ''), '0')
    ) as lookalike
from searched
