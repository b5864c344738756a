-- Grain: that of `day_idle_pieces`, for the workloads that are not settled.
-- Reads: stored_idle_pieces, int_settled_workloads
from stored_idle_pieces
anti join int_settled_workloads using (workload_key)
order by scope_id, from_at
