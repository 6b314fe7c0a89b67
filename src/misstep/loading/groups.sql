-- One row per group of whole runs: the numbers of the files to read, and the runs to take from them.
-- `parts` has a row for each run in each file, with its size in bytes. Deleted runs are in no group.
with kept as (
    select parts.*, coalesce(adoption.new_trace_id, trace_id) as run
    from parts
    left join (select trace_id, min(new_trace_id) as new_trace_id from adoptions group by all) as adoption using (trace_id)
    where md5(run) not in (select run from deletions where what = 'run')
),
runs as (
    select run, min(file) as first_file, sum(size) as size from kept group by run
),
placed as (
    select
        run,
        -- Groups of equal size, so that the workers finish together.
        floor(
            (sum(size) over (order by first_file, run rows unbounded preceding) - size)
            * getvariable('groups') / greatest(sum(size) over (), 1)
        ) as number
    from runs
)
select
    list_sort(list(distinct file)) as files,
    list({'trace_id': trace_id, 'content_deleted': md5(run) in (select run from deletions where what = 'content')}) as runs
from kept join placed using (run)
group by number
order by number
