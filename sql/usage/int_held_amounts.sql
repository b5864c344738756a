-- Grain: one row per holding and share, with what it held times the seconds for which it was up.
-- Reads: int_held
-- Unknown billing units count as infinite, which a sum keeps.
select
    share_id,
    row_key(true, job, workload, allocation_id) as job_key,
    row_key(false, job, workload, allocation_id) as workload_key,
    day_at as first_day_at,
    day_at as last_day_at,
    up_seconds * held_numerator / held_denominator as held,
    up_seconds * coalesce(cpu_millicores, 0) as millicore_seconds,
    up_seconds * coalesce(memory_bytes // 1024, 0) as memory_kib_seconds,
    coalesce(up_seconds * billing_units, 'infinity'::double) as billing_seconds
from (select *, if(state = 'down', 0, seconds)::double as up_seconds from int_held)
