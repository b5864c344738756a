-- Grain: one row per combination of the columns in `grouped_by`, in time order and then the
-- costliest first.
-- Reads: waste_rows, share_groups
-- Values: grouped_by
-- `share_groups` numbers the combinations of the other dimensions that were asked for.
select
    case when list_contains(getvariable('grouped_by'), 'tenant') then tenant end as tenant,
    case when list_contains(getvariable('grouped_by'), 'cluster') then cluster end as cluster,
    case when list_contains(getvariable('grouped_by'), 'namespace') then namespace end as namespace,
    case when list_contains(getvariable('grouped_by'), 'workload') then workload end as workload,
    case when list_contains(getvariable('grouped_by'), 'job') then job end as job,
    case when list_contains(getvariable('grouped_by'), 'sku') then sku end as sku,
    case when list_contains(getvariable('grouped_by'), 'kind') then kind end as kind,
    case when list_contains(getvariable('grouped_by'), 'user') then "user" end as "user",
    group_id,
    coalesce(step_id, 0) as step_id,
    round(sum(idle_gpu_hours), 6) as idle_gpu_hours,
    waste_cost_sum(idle_cost, idle_gpu_hours) as idle_cost,
    count(*) as findings
from waste_rows
left join share_groups using (share_id)
group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
order by 10, 12 desc nulls last, 11 desc, 1, 2, 3, 4, 5, 6, 7, 8, 9
