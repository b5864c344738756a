-- Grain: one row per holding, slot and device that must have been its own, without a label.
-- Reads: stg_unmeasured, int_labelled_periods, samples
-- That is so for whoever holds a whole node, and for a sharer on a node with one card in use.
with borrowers as materialized (from stg_unmeasured where holds_node or is_shared),

wanted as materialized (
    select holding_id, node, holds_node, from_at, to_at, period_at
    from (select *, unnest(range(slot_of(from_at), to_at, 300)) as period_at from borrowers)
    anti join int_labelled_periods using (holding_id, period_at)
    -- A slot's average may belong to whoever held the device for the rest of it.
    where holder is null or (from_at <= period_at and to_at >= period_at + 300)
),

devices as (
    select
        node, period_at,
        sum(sample_count) as sample_count,
        max(interval_seconds) as interval_seconds,
        weighted_avg(utilization_permille, sample_count) as utilization_permille,
        weighted_avg(tensor_mhz, sample_count) as tensor_mhz,
        weighted_avg(power_watts, sample_count) as power_watts,
        weighted_avg(dram_permille, sample_count) as dram_permille,
        weighted_avg(sm_permille, sample_count) as sm_permille,
        max(memory_used_mib) as memory_used_mib,
        bool_or(pod != '' or job_id != '') as is_named
    from samples
    semi join wanted using (node, period_at)
    group by node, period_at, device, instance
),

-- Only a sharer needs to know how many devices its node had.
counts as (
    select node, period_at, count(*) as on_node, count(*) filter (where is_named) as named_on_node
    from (
        select node, period_at, bool_or(pod != '' or job_id != '') as is_named
        from samples
        semi join (from wanted where not holds_node) as sharers using (node, period_at)
        group by node, period_at, device, instance
    )
    group by all
)

select
    holding_id, period_at,
    least(to_at, period_at + 300) - greatest(from_at, period_at) as held_seconds,
    sample_count, interval_seconds, utilization_permille, tensor_mhz, power_watts, memory_used_mib,
    dram_permille, sm_permille
from wanted
join devices using (node, period_at)
left join counts using (node, period_at)
where holds_node or on_node = 1 or (is_named and named_on_node = 1)
