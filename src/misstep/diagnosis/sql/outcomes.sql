-- One row per run, in order: its outcome, and the strongest evidence for it.
-- It is null in `outcome_source` exactly when the outcome is unknown.
select
    stop_reason,
    case
        when passed is not null then 'evaluation'
        when ending in ('error', 'limit', 'refusal') then 'status'
        when ending in ('paused', 'unfinished') or verdicts.run is not null then null
        when doomed.run is not null then 'inferred'
        else 'status'
    end as outcome_source,
    case
        when outcome_source is null then 'unknown'
        when coalesce(passed, ending = 'normal' and outcome_source = 'status') then 'success'
        else 'failure'
    end as outcome
from endings
left join verdicts using (run)
left join (select distinct run from noticed join steps using (row) where fatal) as doomed using (run)
order by run
