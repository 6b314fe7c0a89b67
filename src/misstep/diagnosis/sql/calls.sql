-- One row per call of a tool or a retriever, in order, without its text.
-- `previous` is the last tool that succeeded before it, and `new_move` marks a run's first call of this tool after that one.
-- `structure` is the result's JSON type, and `age_s` how old the result says that its data is; both null if unknown.
select
    row,
    tool,
    role,
    side_effect,
    failed,
    failed and row in (select row from errors where reading = 'timeout') as timed_out,
    empty,
    row in (
        select row from calls semi join errors using (run) qualify lag(failed) over (partition by run, tool order by row)
    ) as retry,
    previous,
    row = min(row) over (partition by run, tool, previous) as new_move,
    coalesce(row = min(row) filter (not failed) over (partition by run, tool), false) as first_success,
    case
        when failed or empty or output is null or output = '' then null
        when output ^@ '{' or output ^@ '[' then try(json_structure(output))::varchar
        else '"TEXT"'
    end as structure,
    case when not failed and role = 'read' and regexp_matches(output, '(as_?[oO]f|_at|[a-z]At|updated|age\w*)": ?["\d]') then coalesce(
        start_ms / 1000 - epoch(try_cast(regexp_extract(
            output, '(?i)"(?:as_?of|(?:cached|fetched|indexed|synced|refreshed|snapshot|updated)_?at|last_?updated)": ?"([^"]+)"', 1
        ) as timestamptz)),
        try_cast(regexp_extract(output, '"(?:\w+_)?age_(?:s|sec|seconds)": ?(\d+)', 1) as double),
        try_cast(regexp_extract(output, '"(?:\w+_)?age_days": ?(\d+)', 1) as double) * 86400
    ) end as age_s
from (select *, lag(if(failed, null, tool) ignore nulls) over (partition by run order by row) as previous from calls)
order by row
