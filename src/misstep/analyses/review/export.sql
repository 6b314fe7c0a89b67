-- One row per labelled run: the label, then what the rules said.

select
    label.*,
    run.outcome as rule_outcome,
    cause.span_id as rule_span_id,
    cause.layer as rule_layer,
    cause.category as rule_category,
    cause.evidence as rule_evidence
from labels as label
left join stored.traces as run using (trace_id)
left join stored.failures as cause using (trace_id)
order by label.labelled_at, trace_id
