-- Grain: one row per group and job or workload, for the `most_rows` that come first by rough cost
-- and then by GPU-hours.
-- Reads: int_held_amounts, workload_amounts, shares, weights
-- Values: is_by_job, is_priced, most_rows
-- `holdings` has the time that the blocks in `workload_amounts` lack.
-- Amounts are rounded before they are priced, so this only chooses what is then measured exactly.
-- A cost is null, and its row is always chosen, if it is unknown or could round to nothing.
with amounts as (
    select share_id, block.*
    from workload_amounts as block
    join shares on shares.scope_id = block.scope_id and first_day_at >= from_at and first_day_at < to_at
    union all by name
    from int_held_amounts
),

summed as (
    select
        group_id,
        if(getvariable('is_by_job'), job_key, workload_key) as row_key,
        if(getvariable('is_priced'), whole_sum(
            rated_micros(held / held_unit, held_rate)
                + rated_micros(millicore_seconds / 1000, core_rate)
                + rated_micros(memory_kib_seconds / 1048576, memory_rate)
                + rated_micros(billing_seconds, billing_rate)
        ), 0) as rated,
        sum(held * cards) / 3600 as gpu_hours,
        min(first_day_at) as first_day_at,
        max(last_day_at) as last_day_at,
        min(share_id) as first_share_id,
        max(share_id) as last_share_id
    from amounts
    join weights using (share_id)
    group by all
)

select * exclude (rated), cost_of(rated, 3600000000) as cost
from (
    -- That bound is ten millionths of the currency.
    select * replace (if(rated between 1 and 3600000000000000000, null, rated) as rated)
    from summed
    order by rated desc nulls first, gpu_hours desc
    limit getvariable('most_rows')
)
order by rated desc nulls first, gpu_hours desc
