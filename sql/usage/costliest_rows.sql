-- Grain: one row per group and `row_key`, for the `most_rows` that come first by rough cost.
-- Reads: int_held, rates
-- Values: dimensions, most_rows
-- The floats here only choose what `usage` then prices exactly. A cost is infinite, so that its row
-- is always chosen, if it is unknown or could round to nothing.
with hourly as (
    select
        share_id, group_id,
        card_numerator / card_denominator as cards,
        coalesce(held_rate::double, 0) / if(meter = 'storage', 1073741824, 1) as per_held,
        coalesce(core_rate::double, 0) / 1000 as per_millicore,
        coalesce(memory_rate::double, 0) / 1048576 as per_kib,
        coalesce(billing_rate::double, 0) as per_unit
    from rates
),

summed as (
    select
        group_id,
        row_key(getvariable('dimensions'), workload, allocation_id, job, user_name, node) as row_key,
        sum(if(state = 'down', 0, seconds) * (
            held_numerator / held_denominator * per_held
                + coalesce(cpu_millicores, 0) * per_millicore
                + coalesce(memory_bytes // 1024, 0) * per_kib
        ) + if(per_unit > 0, coalesce(if(state = 'down', 0, seconds) * billing_units * per_unit, 'infinity'), 0))
            / 3600e14 as rough_cost,
        sum(if(state = 'down', 0, seconds) * cards * held_numerator / held_denominator) / 3600
            as gpu_hours,
        min(day_at) as first_day_at,
        max(day_at) as last_day_at,
        min(share_id) as first_share_id,
        max(share_id) as last_share_id
    from int_held
    join hourly using (share_id)
    group by all
)

select * exclude (rough_cost), if(rough_cost > 0 and rough_cost < 1e-5, 'infinity', rough_cost) as cost
from summed
order by cost desc, gpu_hours desc
limit getvariable('most_rows')
