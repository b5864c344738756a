-- Grain: one row per holding of GPUs or storage and share, with the sums that judge its workload.
-- Reads: int_waste_held, int_waste_hours, mig_slices
-- A workload is a finding only if one of its holdings `is_suspect`.
with marked as (
    select
        *,
        busy_periods != hung_periods and idle_beside_ms > 0 as is_uneven,
        measured_ms > all_idle_ms as is_in_use
    from int_waste_hours
),

summed as (
    select
        holding_id,
        sum(measured_ms)::bigint as measured_ms,
        sum(all_idle_ms)::bigint as all_idle_ms,
        -- Time in which, on average, most of a device was idle beside a working one.
        sum(if(
            busy_periods != hung_periods and idle_beside_ms >= 0.8 * working_ms / devices,
            working_ms, 0
        ))::bigint as lopsided_ms,
        bool_or(hung_ms > 0) as has_hung,
        max(if(busy_periods != 0, from_at, null)) as busy_at,
        max(slot_start(busy_periods & ~hung_periods, from_at)) as worked_at,
        -- A row of activity runs to the end of its hour even if telemetry stopped. Its bits tell.
        max(if(
            busy_periods | idle_periods = 0, null,
            least(to_at, slot_of(slot_start(busy_periods | idle_periods, from_at)) + 300)
        )) as measured_until_at,
        max(peak_utilization_permille) as peak_permille,
        max(peak_memory_mib) as peak_mib,
        bool_or(measured_ms > 0 and peak_memory_mib is null) as lacks_memory,
        min(if(is_uneven, from_at, null)) as uneven_from_at,
        max(if(is_uneven, to_at, null)) as uneven_to_at,
        sum(if(is_uneven, working_ms, null))::bigint as uneven_ms,
        sum(if(is_uneven, idle_beside_ms, null))::bigint as idle_beside_ms,
        min(if(is_in_use, from_at, null)) as in_use_from_at,
        max(if(is_in_use, to_at, null)) as in_use_to_at
    from marked
    group by holding_id
),

largest as (
    select share_id, max(slice_mib) as slice_mib, max(slice_cards) as slice_cards
    from mig_slices
    group by share_id
)

select
    * exclude (slice_mib, slice_cards),
    devices <= 1
        and fits_slice(coalesce(peak_mib, 0), coalesce(peak_permille, 0), slice_mib, slice_cards)
        as is_small,
    coalesce(all_idle_ms > 0 or lopsided_ms > 0 or has_hung or is_small or volume_bytes > 0, false)
        as is_suspect
from int_waste_held
left join summed using (holding_id)
left join largest using (share_id)
