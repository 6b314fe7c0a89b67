-- One row for each of `rows`, in order: the mapped fields that are numbers. What is not a number is unknown.
select
    coalesce(
        try_cast(duration_ms as double),
        try_cast(duration_s as double) * 1000,
        (epoch_us(ended_at) - epoch_us(started_at)) / 1000
    ) as duration_ms,
    try_cast(columns('_tokens$') as bigint),
    try_cast(cost_usd as double) as cost_usd
from rows
