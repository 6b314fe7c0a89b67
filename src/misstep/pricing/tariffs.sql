-- One row per model, provider and half hour (off-peak prices start on one), with the calls that were made in it.
-- `seconds` is since 1970, and null where there is no clock or no plausible one.
select
    model,
    list_filter(
        json_extract_string(attributes, ['$."gen_ai.provider.name"', '$."gen_ai.system"', '$."llm.provider"']),
        lambda name: name is not null
    )[1] as provider,
    if(epoch_ms(started_at) between 0 and 1e14, epoch_ms(started_at) // 1800000 * 1800, null) as seconds,
    list(row) as rows
from calls
group by all
