-- Grain: that of `day_job_hours`.
-- Reads: stored_job_hours
from stored_job_hours
order by scope_id, hour_at
