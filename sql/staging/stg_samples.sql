-- Grain: one row per device, holder and five-minute period, from `summaries` of each series.
-- Duplicate scrapers give several summaries of one reading; the fullest is kept, never their sum.
-- Stored
with ranked as (
    -- Packed so that max() picks the fullest summary and carries its other fields along.
    select
        identity_id, period_at, reading, sample_count * 1e7 + mean as counted_mean,
        ((sample_count * 1000 + last_second) * 1000 + first_second) * 1000 + interval_seconds as timing
    from summaries
),

pivoted as (
    select
        identity_id, period_at,
        coalesce(
            max(if(reading in ('engine', 'utilization'), timing, null)),
            max(if(reading != 'memory', timing, null))
        ) as timing,
        max(if(reading = 'engine', counted_mean, null)) % 1e7 as engine,
        max(if(reading = 'utilization', counted_mean, null)) % 1e7 as utilization,
        max(if(reading = 'tensor_mhz', counted_mean, null)) % 1e7 as tensor_mhz,
        max(if(reading = 'power', counted_mean, null)) % 1e7 as watts,
        max(if(reading = 'memory', counted_mean, null)) % 1e7 as memory_mib
    from ranked
    group by all
),

named as not materialized (from pivoted join identities using (identity_id)),

partitioned as materialized (
    -- Power is the card's: MIG repeats it on every slice, AMD gives it, and activity, to the first.
    select device, period_at, max(watts) as card_watts, max(utilization) as card_utilization
    from named
    where device in (select device from identities where instance != '')
    group by all
    having bool_or(instance != '')
),

resolved as (
    select
        *,
        case
            when instance = '' then utilization
            when ends_with(profile, 'px') then card_utilization
        end as fallback,  -- Under MIG, GPU utilization is absent or a meaningless zero.
        coalesce(engine < 0.0005 and fallback >= 0.05, false) as is_profiling_stuck
    from named
    left join partitioned using (device, period_at)
    where timing is not null and (instance != '' or partitioned.device is null)
)

select
    node, device, instance, profile, model, namespace, pod, job_id, period_at,
    timing // 1000 % 1000 as first_second,
    timing // 1000000 % 1000 as last_second,
    timing // 1000000000 as sample_count,
    timing % 1000 as interval_seconds,
    (1000 * if(is_profiling_stuck, fallback, coalesce(engine, fallback)))::smallint
        as utilization_permille,
    if(is_profiling_stuck, null, tensor_mhz)::smallint as tensor_mhz,
    coalesce(card_watts, watts)::smallint as power_watts,
    memory_mib::int as memory_used_mib
from resolved
