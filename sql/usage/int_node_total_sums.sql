-- Grain: that of `int_usage_sums`, for a question that names no job or workload.
-- Reads: node_totals, shares, steps
-- Values: dimensions, only_user, only_node, picked_users, picked_nodes
with picked as (
    select
        * exclude (user_name, node),
        case when list_contains(getvariable('dimensions'), 'user') then user_name end as "user",
        case when list_contains(getvariable('dimensions'), 'node') then node end as node
    from node_totals
    where is_picked(user_name, getvariable('picked_users'))
        and is_picked(node_totals.node, getvariable('picked_nodes'))
        and (getvariable('only_user') is null or coalesce(user_name, '') = getvariable('only_user'))
        and (getvariable('only_node') is null or coalesce(node_totals.node, '') = getvariable('only_node'))
)

select *, null::varchar as workload, null::varchar as workload_id, null::varchar as job
from summed_days(picked, shares, steps)
