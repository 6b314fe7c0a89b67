-- One row per aspect of a verdict, over the sampled labels and over all of them.
-- kappa is null for steps, which have no fixed set of values, and where chance alone would agree every time.

with pairs as (
    select label.sampled, unnest([
        {place: 1, aspect: 'outcome', rule: run.outcome, person: label.outcome},
        {place: 2, aspect: 'layer', rule: cause.layer, person: label.layer},
        {place: 3, aspect: 'category', rule: cause.category, person: label.category},
        {place: 4, aspect: 'step', rule: if(cause.trace_id is null, null, coalesce(cause.span_id, '')), person: label.span_id}
    ], recursive := true)
    from labels as label
    join stored.traces as run using (trace_id)
    left join stored.failures as cause using (trace_id)
),
judged as (
    select labels, place, aspect, rule, person
    from pairs
    join (values ('sampled'), ('all')) as scope(labels) on sampled or labels = 'all'
    where rule is not null and person is not null
),
counted as (
    -- alike: how many times the person gave the answer that the rules gave here
    select judged.*, coalesce(answers.times, 0) as alike
    from judged
    left join (
        select labels, aspect, person as rule, count(*) as times from judged group by all
    ) as answers using (labels, aspect, rule)
),
totals as (
    select labels, place, aspect, count(*) as n, count(*) filter (rule = person) as agreed, sum(alike) / n / n as chance
    from counted
    group by labels, place, aspect
)
select
    labels,
    aspect,
    n,
    agreed,
    agreed / n as rate,
    if(aspect = 'step' or chance = 1, null, (agreed / n - chance) / (1 - chance)) as kappa
from totals
order by labels desc, place
