-- Grain: one row per owner and job on the page asked for, ranked by GPU-hours.
-- Reads: int_held, owners
-- Values: page_rows, page_offset
-- This step may see every job, so it reads few columns and prices nothing.
-- Stored
with named as (
    select owner_id, dense_rank() over (order by tenant, cluster, namespace)::int as name_rank
    from owners
    group by owner_id, tenant, cluster, namespace
),

summed as (
    select
        owner_id, job,
        round(sum(
            if(state = 'down', 0, seconds) * cards * held_numerator / held_denominator
        ) / 3600, 6) as gpu_hours,
        min(day_at) as first_day_at,
        max(day_at) as last_day_at,
        min(share_id) as first_share_id,
        max(share_id) as last_share_id
    from int_held
    join owners using (share_id)
    group by owner_id, job
    having bool_or(meter = 'gpu')
),

paged as (
    from summed
    join named using (owner_id)
    order by gpu_hours desc, name_rank, job, owner_id
    limit getvariable('page_rows') offset getvariable('page_offset')
)

select
    * exclude (name_rank),
    row_number() over (order by gpu_hours desc, name_rank, job, owner_id) as job_rank
from paged
