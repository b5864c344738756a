-- Grain: one row per scope, user, job and hour whose work may explain idleness elsewhere.
-- Reads: int_job_hours, int_mixed_job_hours
select
    scope_id, day_at, job, user_name, job_key, hour_at,
    bit_or(work_periods) as work_periods,
    bit_or(hung_periods) as hung_periods
from int_job_hours
semi join int_mixed_job_hours using (share_id, job_key, hour_at)
group by all
