-- One row for each of `rows`, in order: the span columns that a home-made recorder leaves to be worked out.
-- `status` and `error` may each be a word or an object. duration_ms is null where it is unknown.
-- json_valid stands in for try(), which crashes DuckDB 1.5 inside a CASE.
with objects as (
    select
        *,
        if(status like '{%' and json_valid(status), status, null) as status_object,
        if(error like '{%' and json_valid(error), error, null) as error_object
    from rows
)
select
    coalesce(try_cast(elapsed as double), (epoch_us(ended_at) - epoch_us(started_at)) / 1000) as duration_ms,
    case
        when status_object is not null then coalesce(status_object ->> 'code', status_object ->> 'status_code')
        when status is not null then status
        when error not in ('false', '{}') then 'error'
    end as status,
    coalesce(error_object ->> 'type', error_object ->> 'name', error_object ->> 'code') as error_type,
    case
        when error in ('true', 'false', '{}') then null
        else coalesce(error_object ->> 'message', error, status_object ->> 'message')
    end as error_message
from objects
