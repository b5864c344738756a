-- Grain: that of `int_measured_runs`, for the workloads that may be or become a finding.
-- Reads: stored_measured_runs, int_settled_workloads, int_newly_settled_spells
from stored_measured_runs
anti join (from int_settled_workloads anti join int_newly_settled_spells using (workload_key))
    using (workload_key)
order by scope_id, from_at
