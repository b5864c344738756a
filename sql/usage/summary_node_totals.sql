-- Grain: one row per day, scope, node, user and denominator of what is held.
-- Reads: int_usage_sums
-- Its inputs make each scope a share and each day a step.
select
    step_id as day_at, share_id as scope_id, "user" as user_name,
    * exclude (step_id, share_id, workload, workload_id, job, "user", is_starting)
from int_usage_sums
order by scope_id, user_name, node
