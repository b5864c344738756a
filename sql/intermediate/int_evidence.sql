-- Grain: one row per holding and tenant's month that it is billed in, clipped to that month.
-- A close stores these rows, and later offers the stored file in place of this model.
select
    billed.tenant,
    billed.period,
    billed.product,  -- Its position among the products of that month's rating.
    billed.cluster,
    billed.namespace,
    allocation_id, part, workload, job, user_name, node, state, from_at, to_at,
    held_numerator, held_denominator,
    coalesce(cpu_millicores, 0) as cpu_millicores,
    coalesce(memory_bytes, 0) as memory_bytes,
    coalesce(estimated, false) as estimated
from int_held
join billed_shares as billed using (share_id)
where state != 'starting' or billed.bills_starting
