-- One row per version that arrived when others were already running: after 20 runs, or a tenth of them all.
-- Versions that ran side by side from the start are no releases, and runs with no clock have none.
--   at        the start of the version's first run
--   previous  the version that first ran most recently before it

with debuts as (
    select version, min(started_at) as "at", count(*) as runs
    from traces
    where version is not null and started_at is not null
    group by version
)
select version, "at", lag(version) over (order by "at", runs, version) as previous
from debuts
qualify previous is not null and "at" > (
    select max(started_at) from (
        select started_at from traces order by started_at
        limit (select least(20, count(started_at) // 10 + 1) from traces)
    )
)
order by "at", runs, version
