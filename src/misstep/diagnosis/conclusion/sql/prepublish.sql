-- What publishing needs that does not wait for the causes. It runs beside their search, on a cursor, which sees no
-- temporary table.

-- One row per span of the runs in which a cause, a dispute or an anomaly may be known only by its position.
create table outlines as
select trace_id, position, span_id, if(kind in ('tool', 'retrieval'), coalesce(tool, name, kind), kind) as step
from spans
semi join (
    select trace_id from placed where outcome = 'failure'
    union all select trace_id from disputes
    union all select trace_id from anomalies where span_id is null
) using (trace_id);

-- `traces`, but for `disputed`.
create table suited_runs as
select runs.* replace (placed.suite as suite) from runs join placed using (trace_id) order by trace_id;
