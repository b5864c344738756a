-- Grain: that of `int_usage_sums`, for a question that names no job or workload.
-- Reads: node_totals, shares, steps
-- Values: dimensions, only_user, only_node, picked_users, picked_nodes
-- Like `totals`, `node_totals` has only days that no share or step cuts.
select
    share_id, step_id, held_denominator,
    null::varchar as workload, null::varchar as workload_id, null::varchar as job,
    case when list_contains(getvariable('dimensions'), 'user') then user_name end as "user",
    case when list_contains(getvariable('dimensions'), 'node') then node end as node,
    sum(held)::hugeint as held,
    sum(millicore_seconds)::hugeint as millicore_seconds,
    sum(memory_kib_seconds)::hugeint as memory_kib_seconds,
    whole_sum(billing_seconds)::hugeint as billing_seconds,
    sum(columns('^(down|estimated|used_byte_seconds)$|_ms$|_sum$'))
from node_totals
join shares using (scope_id)
join steps using (day_at)
where shares.from_at <= day_at and day_at < shares.to_at
    and is_picked(user_name, getvariable('picked_users'))
    and is_picked(node, getvariable('picked_nodes'))
    and (getvariable('only_user') is null or coalesce(user_name, '') = getvariable('only_user'))
    and (getvariable('only_node') is null or coalesce(node, '') = getvariable('only_node'))
group by all
