-- Grain: one row per scope, job and workload of a block. Each scope stands as a share.
-- Reads: int_held_amounts
select
    share_id as scope_id, job_key, workload_key,
    min(first_day_at) as first_day_at,
    max(last_day_at) as last_day_at,
    sum(columns('^held$|_seconds$'))
from int_held_amounts
group by share_id, job_key, workload_key
order by scope_id, first_day_at, last_day_at
