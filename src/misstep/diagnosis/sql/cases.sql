-- One row per failed run, with its signs as suspects. A run is `plain` if its first sign speaks for itself, so that
-- nothing need be read. `key` is shared by runs that have the same content, signs and ending.
create temp table cases as
with suspects as (
    select
        trace_id,
        list_sort(list({
            'position': cause_position, 'category': category, 'evidence': evidence, 'confidence': confidence,
            'shown_at': position, 'is_error': template is not null, 'recovered': recovered
        })) as signs,
        arg_min(
            {'position': cause_position, 'category': category, 'evidence': evidence, 'confidence': confidence, 'custom': layer is not null},
            -- A fail from a grader that crashed says nothing about what came before.
            (category <> 'grader_crashed', cause_position, -confidence, category, evidence)
        ) filter (not recovered) as earliest
    from anomalies
    where outcome = 'failure' and confidence > 0
    group by trace_id
)
select
    trace_id, suite, signs, earliest,
    if(outcome_source = 'evaluation', verdict_position, null) as verdict,
    ending = 'normal' as ended_normally,
    coalesce(earliest.confidence >= 0.8 and (earliest.custom or earliest.category in (
        'timeout', 'rate_limit', 'outage', 'unsafe_retry', 'idempotency_ignored', 'repeated_action', 'ignored_denial',
        'unknown_tool', 'page_changed', 'missing_dependency', 'refusal', 'grader_crashed', 'schema_changed', 'truncated_result',
        'stale_data', 'bad_value'
    )), false) as plain,
    hash(signature, signs, verdict, ended_normally) as key
from placed left join suspects using (trace_id)
where outcome = 'failure'
