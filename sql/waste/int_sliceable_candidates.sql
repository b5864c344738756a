-- Grain: one row per unsettled workload on one whole card that a MIG slice would serve.
-- Reads: int_workload_activity, mig_slices, int_suspect_holdings
with small as (
    select
        owner_id, workload_key, part, share_id, light_seconds, peak_permille, peak_mib as memory_mib,
        min(slice_rank) as slice_rank
    from int_workload_activity
    join mig_slices using (share_id)
    where may_fit_slice and fits_slice(peak_mib, peak_permille, slice_mib, slice_cards)
    group by all
),

named as (
    select small.*, profile from small join mig_slices using (share_id, slice_rank)
)

select
    owner_id, workload_key, part, named.share_id, named.slice_rank, named.profile, light_seconds,
    named.peak_permille, memory_mib,
    min(in_use_from_at) as since_at,
    max(in_use_to_at) as until_at,
    sum(measured_ms - all_idle_ms)::bigint as ms,
    sum((measured_ms - all_idle_ms) * (1 - slice_cards)) / 3.6e6 as gpu_hours,
    whole_sum((measured_ms - all_idle_ms) * (rate - slice_rate::hugeint)) as cost
from int_suspect_holdings as held
join named using (owner_id, workload_key, part)
join mig_slices on mig_slices.share_id = held.share_id and mig_slices.profile = named.profile
where in_use_from_at is not null and devices = 1
group by all
