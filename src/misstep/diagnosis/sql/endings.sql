-- One row per run: how it ended, whatever a grader made of it. `row` is the span where that shows.
-- `ending` is error, limit, refusal, paused, unfinished or normal. It is `explained` if an error finding says why.
with interrupted as (
    select run, max(row) as row from errors where reading = 'interrupt' group by run
),
broken as (
    select run, arg_max(category, row) as category
    from noticed join steps using (row) join landmarks using (run)
    where fatal and (kind in ('agent', 'model') or row = root)
    group by run
),
-- A span that is the only one with no parent in its run was called from a service that we have no spans of.
remote_roots as (
    select run from steps as step
    semi join (from landmarks where root is null) using (run)
    where not exists (from steps as parent where parent.run = step.run and parent.span_id = step.parent_id)
    group by run
    having count(*) = 1 and bool_and(kind = 'other')
),
facts as (
    select
        landmarks.*,
        landmarks.stop_reason as recorded,
        lower(landmarks.stop_reason) as reason,
        if(last_model > coalesce(last_call, -1), lower(reply.finish_reason), null) as finish,
        broken.category as error,
        interrupted.row is not null and (root_span.failed or interrupted.row >= coalesce(last_model, -1)) as interrupted,
        coalesce(root_span.failed, false) as root_failed,
        last_approval > coalesce(greatest(last_model, last_call), -1) and not approval.failed and (
            regexp_matches(concat(approval.output, approval.attributes), '(?i)\b(pending|waiting|awaiting)\b')
            or (approval.start_ms is not null and approval.duration_ms is null and approval.output is null)
        ) as awaits_approval,
        -- Where steps record their ends and the root does not, it is still open.
        (root is null and landmarks.run not in (from remote_roots)) or coalesce(
            root_span.start_ms is not null and root_span.duration_ms is null and reply.duration_ms is not null
            and landmarks.stop_reason is null and regexp_matches(reply.finish_reason, '(?i)tool|function'), false
        ) as open
    from landmarks
    left join steps as root_span on root_span.row = root
    left join steps as reply on reply.row = last_model
    left join steps as approval on approval.row = last_approval
    left join broken on broken.run = landmarks.run
    left join interrupted on interrupted.run = landmarks.run
)
select
    run,
    case
        when interrupted or awaits_approval
            or regexp_matches(reason, 'interrupt|pause|await|waiting|pending|suspend|(requires|needs|input).(action|approval|input|required)') then 'paused'
        when error = 'limit_hit' or regexp_matches(reason, 'max.?(turn|step|iter|token|output)|limit|length|too.many|budget')
            and not regexp_matches(reason, 'rate.?limit') then 'limit'
        when root_failed or error is not null or regexp_matches(reason, 'error|fail|crash|exception|time.?out|timed.out|rate.limit') then 'error'
        when regexp_matches(reason, 'refus|content.filter') then 'refusal'
        when open or regexp_matches(reason, 'incomplete|running|in.progress|cancel|abort') then 'unfinished'
        when regexp_matches(finish, 'max.?(output.?)?tokens|length') then 'limit'
        when regexp_matches(finish, 'refus|content.filter|safety') then 'refusal'
        else 'normal'
    end as ending,
    error is not null as explained,
    coalesce(recorded, case
        when ending in ('limit', 'refusal') then if(error is null, finish, 'max_turns')
        when ending = 'normal' then 'completed'
        else ending
    end) as stop_reason,
    coalesce(last_model, last_call, root, first_row) as row
from facts
