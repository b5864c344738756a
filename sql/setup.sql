-- Settings and macros that every model may rely on.
set global timezone = 'UTC';
set global parquet_metadata_cache = true;

create macro day_of(instant) as instant // 86400 * 86400;
create macro hour_of(instant) as instant // 3600 * 3600;
create macro period_of(instant) as instant // 300 * 300;

-- When an allocation ended. A scraped completion time may belong to one container that exited
-- early, so it is believed only if the pod was not seen alive well after it.
create macro end_is_exact(ended_at, end_evidence, seen_at) as
    ended_at is not null and (end_evidence = 3 or ended_at >= coalesce(seen_at, 0) - 120);
create macro end_of(started_at, ended_at, end_evidence, seen_at) as greatest(
    started_at, if(end_is_exact(ended_at, end_evidence, seen_at), ended_at, seen_at)
);
