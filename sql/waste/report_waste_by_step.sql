-- Grain: one row per owner, workload, kind of waste and time step.
-- Reads: int_waste_spells, steps, stg_measured_runs, int_workload_names, owners
-- A spell is split between steps by its measured time in each, at that time's price; a volume's by
-- its time. A `portion` is in millionths of a millionth, since cost times weight would overflow.
with hours as (
    select step_id, from_at, to_at, unnest(range(hour_of(from_at), to_at, 3600)) as hour_at from steps
),

spells as materialized (
    select
        owner_id, workload_key, part, kind, share_id, since_at, until_at, gpu_hours, cost,
        row_number() over () as spell_id,
        if(until_at <= to_at, step_id, null) as only_step_id
    from int_waste_spells
    join hours on hour_at = hour_of(since_at) and from_at <= since_at and to_at > since_at
),

pieces as (
    select
        spell_id,
        greatest(since_at, seen.from_at) as from_at,
        least(until_at, seen.to_at) as to_at,
        coalesce(seen.weight, 1) as weight,
        greatest(1, seen.rate // 100000000) as price
    from (from spells where only_step_id is null) as spells
    left join stg_measured_runs as seen
        on seen.owner_id = spells.owner_id and seen.workload_key = spells.workload_key
        and seen.part = spells.part and seen.from_at < until_at and seen.to_at > since_at
),

weighed as (
    select
        spell_id, step_id,
        sum(seconds * weight)::hugeint as weight,
        sum(seconds * weight * price)::hugeint as priced
    from (
        select *, least(pieces.to_at, steps.to_at) - greatest(pieces.from_at, steps.from_at) as seconds
        from pieces
        join steps on steps.from_at < pieces.to_at and steps.to_at > pieces.from_at
    )
    group by all
),

portions as (
    select
        spell_id, step_id,
        weight / sum(weight) over (partition by spell_id) as of_hours,
        priced * 1000000000000 // sum(priced) over (partition by spell_id)::hugeint as portion
    from weighed
),

summed as (
    select
        owner_id, workload_key, kind, coalesce(only_step_id, step_id) as step_id,
        min(share_id) as share_id,
        sum(gpu_hours * coalesce(of_hours, 1)) as idle_gpu_hours,
        cost_of_ms(whole_sum(
            if(portion is null, cost // 1000000 * 1000000, cost // 1000000 * portion // 1000000)
        )) as idle_cost
    from spells
    left join portions using (spell_id)
    group by all
)

select * exclude (owner_id, workload_key)
from summed
left join int_workload_names using (owner_id, workload_key)
join (select share_id, tenant, cluster, namespace, sku from owners) using (share_id)
