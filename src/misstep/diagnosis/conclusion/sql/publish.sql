-- `failures`, `findings` and `disputed`, from `anomalies`, `disputes` and `causes`.

create temp table causes as
select trace_id, earliest.position, earliest.category, earliest.evidence, earliest.confidence, null as reference from cases where plain
union all by name
select trace_id, reasonings.* exclude (key) from keyed join reasonings using (key);

-- One row per failed run. A cause that rests on a passing run says how many others stand with it.
create temp table blamed as
with peers as (
    select trace_id as reference, count(*) over (partition by suite, task_id, effects) as alike, count(*) over (partition by suite, task_id) as passes
    from placed semi join (select suite, task_id from placed where trace_id in (select reference from causes)) using (suite, task_id)
    where outcome = 'success'
)
select
    trace_id, position, confidence, category,
    replace(evidence, '{passing runs}', case
        when passes = 1 then 'the one passing run'
        when alike = passes and passes = 2 then 'both passing runs'
        when alike = passes then format('all {} passing runs', passes)
        when alike > 1 then format('{} of {} passing runs', alike, passes)
        else 'passing runs'
    end) as evidence
from causes left join peers using (reference);

-- One row per span that is known only by its position.
create temp table spots as
from outlines
semi join (
    select trace_id, position from blamed
    union all select trace_id, position from disputes
    union all select trace_id, position from anomalies where span_id is null
) using (trace_id, position);

create temp view failures as
select
    trace_id, span_id, coalesce(own.layer, known.layer) as layer, category, evidence, confidence, 'rule' as source,
    coalesce(own.fix, known.fix) as fix, step
from blamed
left join spots using (trace_id, position)
left join taxonomy as known using (category)
left join (select trace_id, category, min(layer) as layer, min(fix) as fix from anomalies where layer is not null group by all) as own
    using (trace_id, category)
order by trace_id;

-- A run that a grader passed got past whatever did no lasting harm. A root cause was never recovered from, and is a
-- finding even if only the comparison with other runs showed it.
create temp view findings as
with detected as (
    select
        anomaly.* replace (
            coalesce(anomaly.span_id, spots.span_id) as span_id,
            blamed.trace_id is null and (
                recovered or (outcome = 'success' and outcome_source = 'evaluation' and not lasting and trace_id not in (select trace_id from disputes))
            ) as recovered
        )
    from anomalies as anomaly
    left join spots using (trace_id, position)
    left join (select trace_id, category, position as cause_position from blamed) as blamed using (trace_id, category, cause_position)
),
compared as (
    select trace_id, span_id, position, category, evidence, false as recovered
    from (
        select trace_id, position, category, evidence from blamed
        anti join (select trace_id, category, cause_position as position from anomalies) using (trace_id, category, position)
        union all
        select trace_id, position, 'verdict_contradicted', evidence from disputes
    )
    join spots using (trace_id, position)
)
select trace_id, span_id, coalesce(finding.layer, known.layer) as layer, category, recovered, evidence, template
from (from detected union all by name from compared) as finding
left join taxonomy as known using (category)
order by trace_id, position, category, evidence;

-- One row per run whose verdict is in doubt.
create temp view disputed as
select trace_id from disputes
union
select trace_id from blamed where category in ('verdict_contradicted', 'grader_changed');
