-- One row per column or attribute that splits the runs into a few groups: the usual columns first.
--   facet   its name, as `by` takes it
--   values  its values as text, the commonest first
-- Attributes are judged on a sample, since reading all of them costs more than the rest of a dashboard.

with usual as (
    unpivot (select version, tenant, model, suite from traces) on columns(*) into name facet value value
),
sampled as (
    select attributes from traces
    where hash(trace_id) % (select count(*) // 2000 + 1 from traces)::ubigint = 0
),
recorded as (
    select unnest(json_keys(attributes)) as facet, unnest(json_extract(attributes, '$.*')) as value from sampled
),
counts as (
    select facet, value, count(*) as runs, true as is_usual from usual group by all
    union all
    select facet, value ->> '$', count(*), false from recorded
    where json_type(value) in ('VARCHAR', 'BOOLEAN') and facet not in (select column_name from (describe traces))
    group by all
),
candidates as (
    select facet, is_usual, list(value order by runs desc, value) as "values", sum(runs) as runs
    from counts
    group by all
    having count(*) >= 2 and (is_usual or (count(*) <= 12 and sum(runs) >= 5 * count(*) and max(length(value)) <= 60))
)
select facet, "values"[:200]
from candidates
-- An attribute that a column was filled from would repeat it.
qualify is_usual or not bool_or(is_usual) over (partition by list_sort("values"))
order by is_usual desc, list_position(['version', 'tenant', 'model', 'suite'], facet), runs desc, facet
