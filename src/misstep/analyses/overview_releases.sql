-- One row per version that first ran after another one. Runs with no clock have no releases.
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
qualify "at" > min("at") over ()
order by "at", runs, version
