-- One row per tool in a suite and shape of its results: how many calls got it, in all and in passing runs.
select suite, tool, shape, count(*) as calls, count(*) filter (outcome = 'success') as passing
from calls join placed using (trace_id)
where shape is not null
group by all
order by all
