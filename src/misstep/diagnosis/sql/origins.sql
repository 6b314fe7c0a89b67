-- One row per row of `doubts`. `origin` is where the value first showed: user, prompt, result, listed (in a result,
-- under this very name) or nowhere. It is null if
-- the trace cannot tell, because the request or a result was not recorded, or the value is a pseudonym.
-- `source` is the row that it came from. `lookalike` is a number with the same digits that some tool did return.
with doubtful as (
    from doubts where fruitless or is_id or is_number
    qualify row_number() over (partition by run order by not fruitless, row, field, value) <= 50
),
said as (
    select run, row, kind, lower(if(kind in ('user', 'agent'), input, output)) as text
    from steps semi join doubtful using (run)
    where kind not in ('model', 'eval', 'plan') and (kind = 'agent' or not failed)
    union all
    select run, row, kind, lower(input) from steps
    where row in (select turn from doubtful union select first_model from landmarks semi join doubtful using (run))
),
searched as (
    select
        argument.*,
        first_model,
        -- A prompt repeats the results before it, so it counts only where nothing else has the value.
        arg_min({'row': said.row, 'kind': kind, 'text': text}, (kind = 'model' and said.row <> first_model, kind = 'agent', said.row)) filter (
            (contains(text, ltrim(lower(value), '#$')) or (is_number and contains(replace(text, ',', ''), value)))
            -- A framework's own spans pass the model's decision along, which is no source.
            and not (kind in ('other', 'agent') and said.row <> root and contains(text, lower(tool)))
        ) as found,
        bool_or(kind in ('user', 'agent', 'model') and text is not null) as heard,
        bool_or(kind = 'user') as has_user_span,
        bool_or(kind in ('tool', 'retrieval') and text is null) as deaf
    from doubtful as argument
    join landmarks using (run)
    left join said on said.run = argument.run and said.row < argument.row
    group by all
),
numbers as (
    select argument.row, field, value, earlier.row as source, earlier.tool, earlier.output,
        unnest(regexp_extract_all(earlier.output, '\d+(?:\.\d+)?')) as number
    from searched as argument join calls as earlier on earlier.run = argument.run and earlier.row < argument.row
    where is_number and found is null and not earlier.failed
),
lookalikes as (
    select row, field, value, arg_max({'tool': tool, 'number': number}, (source, number)) as lookalike
    from numbers
    where trim(replace(number, '.', ''), '0') = trim(replace(value, '.', ''), '0')
        and try_cast(number as double) <> try_cast(value as double)
        -- Round numbers match by chance, unless they go by the same name.
        and (strlen(trim(replace(value, '.', ''), '0')) >= 3 or contains(replace(output, ' ', ''), '"' || field || '":' || number))
    group by all
)
select
    run, row, tool, field, value, is_id,
    case
        when found.kind = 'user' then 'user'
        when found.kind in ('agent', 'model') and has_user_span then 'prompt'
        when found.kind = 'agent' or found.row = first_model then 'user'
        when found.kind = 'model' then 'prompt'
        when contains(replace(found.text, '": ', '":'), lower(format('"{}":"{}"', field, value))) then 'listed'
        when found is not null then 'result'
        when heard and not deaf and not value ^@ '<' then 'nowhere'
    end as origin,
    found.row as source,
    found.kind = 'user' as from_user_span,
    lookalike
from searched left join lookalikes using (row, field, value)
