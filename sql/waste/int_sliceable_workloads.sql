-- Grain: one row per workload on one whole card that a MIG slice would serve for less.
-- Reads: int_sliceable_candidates, stg_settled_spells, mig_slices
-- Values: idle_seconds
with settled as (
    select
        *,
        ms * (1 - slice_cards) / 3.6e6 as gpu_hours,
        ms * (rate - slice_rate::hugeint) as cost
    from stg_settled_spells
    join mig_slices using (share_id, slice_rank)
    where light_seconds + 1 >= getvariable('idle_seconds')
)

select
    owner_id, workload_key, part, share_id, profile, peak_permille, memory_mib, since_at, until_at,
    'fits_mig' as kind,
    1 as most_devices,
    is_lone,
    ms / 1000 as seconds,
    gpu_hours, cost
from (from int_sliceable_candidates union all by name from settled)
where cost is null or cost > 0
