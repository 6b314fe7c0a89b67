-- One row per argument value worth tracing: all those of a call that was turned down or found nothing, and the ids and
-- numbers of a change that neither the user nor a result had spelt out before. Each is sought in all that came before
-- it, so in a very long run only the early changes are traced.
with members as materialized (
    select run, row, turn, tool, failed or empty as fruitless, unnest(regexp_extract_all(
        input, '"\w+": ?\[?(?:"[^"\\]{2,80}"|[\d.]{3,})'
    )) as member
    from calls
    where (role in ('write', 'message') and not failed and position < 1000) or empty
        or row in (select row from errors where reading in ('not_found', 'refused'))
),
arguments as materialized (
    select distinct
        run, row, turn, tool, fruitless, len(parts) = 3 as is_number, parts[2] as field,
        if(is_number, regexp_replace(ltrim(parts[3], ': ['), '\.0$', ''), parts[4]) as value
    from (select *, string_split(member, '"') as parts from members)
),
plain as (
    select run, row, if(kind = 'user', input, output) as text from steps where kind in ('user', 'tool', 'retrieval') and not failed
)
select *, not is_number and regexp_full_match(value, '[^ <]*\d[^ ]*') and not regexp_matches(value, '^\d{4}-\d\d-\d\d|^\d\d?:\d\d') as is_id
from arguments as argument
where fruitless or (regexp_full_match(value, '[^ <]*\d[^ ]*') and not exists (
    from plain where plain.run = argument.run and plain.row < argument.row and contains(text, value)
))
