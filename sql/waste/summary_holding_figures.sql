-- Grain: that of `int_holding_figures`, for the workloads that are not settled.
-- Reads: stored_holding_figures, int_settled_workloads
from stored_holding_figures
anti join int_settled_workloads using (workload_key)
order by scope_id, is_suspect, from_at
