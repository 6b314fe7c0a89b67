-- One row per anomaly: the signs that each run showed by itself, less those that prove to be this agent's ordinary
-- ways, plus those that only show beside other runs. The columns are those of `signs`, with the run's outcome;
-- the added ones have no `span_id` yet.
create table anomalies as
with usage as (
    select suite, tool as step, sum(runs) as runs, sum(passes) as passes
    from (select suite, unnest(tools) as tool, runs, passes from stored.toolsets)
    group by all
),
reshaped as (
    select trace_id, position, tool as step, 'schema_changed' as category, evidence, 0.85 as confidence
    from calls join departures using (tool, shape) semi join placed using (trace_id, suite)
),
usual_ages as (
    select tool, quantile_disc(age_s, 0.98) as age_s
    from calls semi join (from placed where outcome = 'success') using (trace_id)
    where age_s is not null
    group by tool
    having count(*) >= 3
),
aged as (
    select trace_id, position, tool as step, 'stale_data' as category, 0.8 as confidence,
        format('{} returned data that was {:.1f} hours old; in passing runs it is seldom older than {:.1f}.',
            tool, calls.age_s / 3600, greatest(usual.age_s, 0) / 3600) as evidence
    from calls join usual_ages as usual using (tool)
    where calls.age_s > greatest(3 * usual.age_s, 900)
),
odd as (
    from (from reshaped union all by name from aged) as odd
    anti join (from signs where category in ('stale_data', 'truncated_result')) using (trace_id, position)
),
asked_again as (
    select trace_id, tool as step, max(position) as last_sound
    from (from calls semi join odd using (trace_id) anti join odd using (trace_id, position))
    where not failed and not empty
    group by all
),
seen as (
    select sign.*, suite, outcome, outcome_source
    from (
        from signs
        union all by name
        select odd.*, position as cause_position, coalesce(last_sound > position, false) as recovered, false as lasting, false as fatal
        from odd left join asked_again using (trace_id, step)
    ) as sign
    join placed using (trace_id)
),
rates as (
    select suite, step, category, habit, recovered,
        count(distinct trace_id) as runs,
        count(distinct trace_id) filter (outcome = 'success') as passes,
        count(distinct trace_id) filter (outcome = 'success' and outcome_source = 'evaluation') as verified
    from seen
    where confidence > 0
    group by all
),
weighed as (
    select
        seen.*,
        -- What most runs get away with is no cause, and what many passing runs do on purpose is no anomaly.
        coalesce(rates.passes > rates.runs / 2 and (rates.verified >= 5 or (seen.category = 'schema_changed' and rates.passes >= 2)), false)
            and seen.layer is null as commonplace,
        coalesce(seen.habit is not null and rates.passes > usage.passes * if(seen.category = 'wrong_argument', 0.5, 0.2)
            and (rates.passes >= 3 or seen.category = 'invented_argument'), false) as habitual
    from seen
    left join usage using (suite, step)
    left join rates on (rates.suite, rates.step, rates.category, rates.recovered) = (seen.suite, seen.step, seen.category, seen.recovered)
        and rates.habit is not distinct from seen.habit
)
select * exclude (commonplace, habitual) replace (if(commonplace and not fatal, least(confidence, 0.25), confidence)::double as confidence)
from weighed
where not habitual and (
    verb is null or exists (from (select distinct tool from calls where role in ('write', 'message')) where contains(lower(tool), verb))
)
