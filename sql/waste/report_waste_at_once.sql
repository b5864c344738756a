-- Grain: one row per owner, workload and kind of waste, with the whole span as its one step.
-- Reads: int_waste_spells, int_workload_names, owners, other_findings
with spells as materialized (from int_waste_spells)

select * exclude (owner_id, workload_key, spell), 0 as step_id
from finding_sums(spells, false)
left join int_workload_names using (owner_id, workload_key)
join (select share_id, tenant, cluster, namespace, sku from owners) using (share_id)
union all by name
from other_findings
