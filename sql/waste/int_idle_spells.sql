-- Grain: one row per workload and spell in which none of its GPUs worked, if that is waste.
-- Reads: stg_settled_spells, int_idle_candidates
-- Values: pause_seconds, slow_start_seconds, idle_seconds
with settled as (
    select *, devices as most_devices, ms * cards / 3.6e6 as gpu_hours, ms * rate as cost
    from stg_settled_spells
    where slice_rank is null and is_worth_a_look(
        idle_seconds, light_seconds, getvariable('idle_seconds'), getvariable('slow_start_seconds')
    )
),

judged as materialized (
    select
        owner_id, workload_key, part, share_id, most_devices, since_at, until_at, seconds,
        starting_seconds, gpu_hours, cost, memory_mib, served_at, has_ended, is_pause, is_lone,
        if(
            starting_seconds > seconds / 2
                or (is_first and has_ended and seconds < getvariable('pause_seconds')),
            'slow_start', cause
        ) as kind
    from (from int_idle_candidates union all by name from settled)
),

lulls as (
    select owner_id, workload_key, part, 2 * max(seconds) as lull_seconds
    from judged
    where is_pause and seconds + 1 < getvariable('pause_seconds')
    group by all
)

-- A bursty workload in a lull like its others has neither stopped nor been slow to start.
select judged.* exclude (is_pause)
from judged
left join lulls using (owner_id, workload_key, part)
where seconds + 1 >= case
    when starting_seconds > seconds / 2 then getvariable('slow_start_seconds')
    when kind = 'slow_start' then greatest(getvariable('slow_start_seconds'), lull_seconds)
    when kind = 'hung' then getvariable('idle_seconds')
    when has_ended then getvariable('pause_seconds')
    else greatest(
        getvariable('idle_seconds'), least(coalesce(lull_seconds, 0), getvariable('pause_seconds'))
    )
end
