-- `cost_of` for milliseconds. Dividing a number of over 64 bits takes fifteen times as long, so a
-- cost of under about 800 is first divided by the 2^15 that 3.6e14 has as a factor.
create macro cost_of_ms(rated_time) as if(
    rated_time between 0 and 300000000000000000000000,
    (((rated_time + 180000000000000) >> 15)::bigint // 10986328125)::decimal(24, 0) * 0.000001,
    cost_of(rated_time, 3600000)
);

-- Sums a table of spells into findings: one per owner, workload and kind, or `by_spell` one a spell.
-- Most spells are known to be the only one of their finding, and need no grouping.
create macro finding_sums(spells, by_spell) as table
select
    owner_id, workload_key, kind, share_id, since_at,
    if(by_spell, since_at, 0) as spell,
    round(gpu_hours, 6) as idle_gpu_hours,
    cost_of_ms(cost) as idle_cost
from (
    select owner_id, workload_key, kind, share_id, since_at, gpu_hours, cost
    from query_table(spells)
    where is_lone
    union all
    select owner_id, workload_key, kind, min(share_id), min(since_at), sum(gpu_hours), whole_sum(cost)
    from query_table(spells)
    where is_lone is not true
    group by owner_id, workload_key, kind, if(by_spell, since_at, 0)
);

-- As in usage, a GPU without a price makes the sum unknown, and storage without one is free.
create macro waste_cost_sum(cost, gpu_hours) as
    if(bool_or(cost is null and gpu_hours > 0), null, sum(cost));

-- What findings are ordered by before their cost, the highest first.
create macro finding_rank(ordered_by, gpu_hours, since_at) as
    case ordered_by when 'hours' then gpu_hours when 'newest' then since_at else 0 end;
