-- One row for each of `rows`, in order: the span columns that a home-made recorder leaves to be worked out.
-- `status` and `error` may each be a word or an object. duration_ms is null where it is unknown.
select
    coalesce(try_cast(elapsed as double), (epoch_us(ended_at) - epoch_us(started_at)) / 1000) as duration_ms,
    case
        when status like '{%' then try(coalesce(status ->> 'code', status ->> 'status_code'))
        when status is not null then status
        when error not in ('false', '{}') then 'error'
    end as status,
    case when error like '{%' then try(coalesce(error ->> 'type', error ->> 'name', error ->> 'code')) end as error_type,
    case
        when error in ('true', 'false', '{}') then null
        when error like '{%' then coalesce(try(error ->> 'message'), error)
        when error is not null then error
        when status like '{%' then try(status ->> 'message')
    end as error_message
from rows
