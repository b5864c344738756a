-- Grain: that of `report_waste`, after one row per kind that counts and sums all of its findings.
-- Reads: int_findings, other_findings, report_waste
-- One statement gives both, so the search for waste runs once.
with kinds as (
    select
        kind,
        round(sum(idle_gpu_hours), 6) as idle_gpu_hours,
        waste_cost_sum(idle_cost, idle_gpu_hours) as idle_cost,
        count(*) as findings
    from (from int_findings union all by name from other_findings)
    group by kind
)

from (from kinds union all by name from report_waste)
order by findings is null, rank desc, idle_cost desc nulls last, idle_gpu_hours desc,
    tenant, cluster, workload, workload_id, kind, since_at
