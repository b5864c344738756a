-- Grain: one row per holding and spell of idleness.
-- A piece in a mixed hour of its job keeps a row of its own, with its slots.
-- Reads: int_job_hours, int_idle_pieces, int_mixed_job_hours
with jobs as (
    select
        share_id, job_key, hour_at,
        bit_or(work_periods) as work_periods,
        bit_or(hung_periods) as hung_periods
    from int_job_hours
    group by all
),

pieces as materialized (
    from int_idle_pieces
    qualify may_continue or max(ms) over (partition by holding_id, after_at) > 0
)

select
    holding_id, scope_id, day_at, workload_key, part, job, user_name, devices, after_at,
    min(from_at) as from_at,
    max(until_at) as until_at,
    sum(ms)::bigint as ms,
    sum(starting_ms)::bigint as starting_ms,
    sum(parked_ms) as parked_ms,
    sum(time_in(ms, slots, work_periods)) as job_work_ms,
    sum(time_in(ms, slots, hung_periods)) as job_hung_ms,
    max(served_at) as served_at,
    max(memory_mib) as memory_mib
from pieces
anti join int_mixed_job_hours using (share_id, job_key, hour_at)
left join jobs using (share_id, job_key, hour_at)
group by all
union all by name
from pieces
semi join int_mixed_job_hours using (share_id, job_key, hour_at)
