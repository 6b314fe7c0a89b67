-- One row per error, on the span where it arose: one that only passed through a parent is not counted again.
-- `template` is the message with ids and numbers masked, and `clue` is the text to classify it by.
with failed as (
    select * from steps where failed and kind <> 'eval'
),
own as (
    select
        run, row,
        -- A traceback ends on its message, unless the recorder put the message first.
        coalesce(nullif(trim(error_message), ''), if(kind in ('tool', 'retrieval'), output, null), '') as whole,
        if(whole ^@ 'Traceback', regexp_extract(whole, '[^\n]*\s*$'), split_part(left(whole, 400), 'Traceback (', 1)) as message,
        case
            when error_type is null or error_type = 'tool_error' or contains(message, error_type) then message
            else concat_ws(': ', error_type, nullif(message, ''))
        end as text,
        coalesce(
            nullif(regexp_extract(text, '(?i)(?:^|http\w*|status|code|error|returned)\W{0,4}([45]\d\d)\b', 1), ''),
            if(contains(attributes, 'status_code'), nullif(regexp_extract(attributes, 'status_code":"?([45]\d\d)', 1), ''), null)
        ) as code
    from failed as parent
    where not exists (
        from failed as child
        where child.run = parent.run and child.parent_id = parent.span_id and child.row <> parent.row
            -- A call's own error stands above its plumbing's; a wrapper's stands if it says something new.
            and if(
                parent.kind in ('tool', 'retrieval', 'model'),
                child.kind in ('tool', 'retrieval', 'model'),
                not regexp_matches(concat(parent.error_type, parent.error_message), '(?i)max.?(turns|steps|iter)|recursion')
            )
    )
)
select
    run, row,
    coalesce(nullif(brief(trim(text)), ''), 'no message was recorded') as text,
    nullif(brief(trim(own.text))
        .regexp_replace('<([a-z_]+):[0-9a-f]{16}>', '<\1>', 'g')
        .regexp_replace('(^|[^\w#-])\d+([.,:]\d+)*(ms|s)?\b', '\1<n>', 'g')
        .regexp_replace('[\w#-]*\d[\w-]*', '<id>', 'g'), '') as template,
    concat_ws(' ', 'http ' || code, template) as clue
from own
