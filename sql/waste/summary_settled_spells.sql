-- Grain: one row per settled workload and spell in which none of its GPUs worked, and one more if
-- it fits a MIG slice.
-- Reads: stored_settled_spells, int_newly_settled_spells
from (from stored_settled_spells union all by name from int_newly_settled_spells)
order by scope_id, since_at
