-- Grain: one row per group and job or workload, for the `most_rows` that come first by rough cost
-- and then by GPU-hours.
-- Reads: int_held_amounts, workload_amounts, shares, weights
-- Values: is_by_job, is_priced, most_rows
-- `holdings` has the time that the blocks in `workload_amounts` lack.
-- The floats here only choose what is then measured exactly. A cost is infinite, so that its row is
-- always chosen, if it is unknown or could round to nothing.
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
        if(getvariable('is_priced'), sum(
            held * per_held + millicore_seconds * per_millicore + memory_kib_seconds * per_kib
                + if(per_unit > 0, billing_seconds * per_unit, 0)
        ) / 3600, 0) as rough_cost,
        sum(held * cards) / 3600 as gpu_hours,
        min(first_day_at) as first_day_at,
        max(last_day_at) as last_day_at,
        min(share_id) as first_share_id,
        max(share_id) as last_share_id
    from amounts
    join weights using (share_id)
    group by all
)

select * exclude (rough_cost), if(rough_cost > 0 and rough_cost < 1e-5, 'infinity', rough_cost) as cost
from summed
order by cost desc, gpu_hours desc
limit getvariable('most_rows')
