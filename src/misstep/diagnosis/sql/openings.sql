-- One row per run, in order: the texts that may hold its opening request.
-- A chat log's root holds the system prompt instead, and the start of that names the application.
with asked as (
    select run, arg_min(input, row) as said
    from steps
    where kind = 'user' and not (strlen(input) < 60 and regexp_full_match(input, getvariable('greeting')))
    group by run
),
roots as (
    select run, input, span_id = 'run' or run in (select run from steps where kind = 'user') as is_prompt
    from steps semi join (select root as row from landmarks) using (row)
)
select
    said,
    if(is_prompt, null, roots.input) as root_input,
    if(is_prompt, null, first_model) as first_model,
    if(roots.input is not null and is_prompt and roots.input is distinct from said and not starts_with(roots.input, '{'),
        md5(regexp_replace(left(roots.input, 60), '\d+', '', 'g')), '') as prompt
from landmarks left join asked using (run) left join roots using (run)
order by run
