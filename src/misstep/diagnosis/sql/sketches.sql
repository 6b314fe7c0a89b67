-- One row per run, in order: what `conclude` needs to compare runs without reading them. These are hashes:
--   signature  everything that diagnosis reads, so that runs which share it share their diagnosis
--   route      the calls and their results, in order
--   effects    the changes that went through, in any order; `expected` is the same for the grader's expected actions
with whole as (
    select run, bit_xor(hash(row - first_row, kind, label, version, failed, input, output)) as signature
    from steps join landmarks using (run)
    group by run
),
called as (
    select
        run,
        bit_xor(hash(place, tool, call, result)) as route,
        hash(sum(gist(tool, input)) filter (role in ('write', 'message') and not failed)) as effects,
        bit_xor(distinct hash(tool)) as toolset,
        count(*) filter (failed) as stumbles
    from (select *, row - first_row as place from calls join landmarks using (run))
    group by run
),
expectations as (
    select run, arg_max(input, row) as text from steps where kind = 'eval' and contains(input, '"expected_actions"') group by run
),
expected_actions as (
    select text, unnest(try(json_extract(text, '$.expected_actions[*]'))) as action from (select distinct text from expectations)
),
expected_effects as (
    select text, hash(sum(gist(action ->> 'name', action ->> 'arguments'))) as expected
    from expected_actions anti join (from roles where role in ('read', 'handoff')) on tool = (action ->> 'name')
    group by text
)
select
    landmarks.trace_id,
    ending,
    signature,
    coalesce(route, 0) as route,
    coalesce(effects, hash(null::hugeint)) as effects,
    if(text is null, null, coalesce(expected, hash(null::hugeint))) as expected,
    coalesce(toolset, 0) as toolset,
    coalesce(stumbles, 0) as stumbles,
    coalesce(verdicts.row, root, first_row) - first_row as verdict_position
from landmarks
join whole using (run)
join endings using (run)
left join verdicts using (run)
left join called using (run)
left join expectations using (run)
left join expected_effects using (text)
order by run
