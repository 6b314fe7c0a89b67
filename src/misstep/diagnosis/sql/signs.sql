-- One row per anomaly, in order: `noticed`, with the step that it is on and the position of the span to blame.
select
    noticed.* exclude (cause),
    if(kind in ('tool', 'retrieval'), label, kind) as step,
    coalesce(cause, row) - first_row as cause_position
from noticed join steps using (row) join landmarks using (run)
order by row, category, evidence
