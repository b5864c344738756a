-- Grain: one row per workload that began and finished within a day or block, in one scope, and
-- that no setting and no owner can make a finding of, except for its idleness or its small size.
-- Reads: stored_holding_figures, stored_idle_pieces
-- Values: from_at
-- Stored
-- No threshold may be set below five minutes. Each test mirrors one in `int_workload_activity`.
select
    workload_key,
    max(scope_id) as scope_id,
    max(day_at) as day_at,
    max(allocation_id) as allocation_id,
    max(workload) as workload,
    max(job) as job,
    max(user_name) as user_name,
    bool_or(is_notebook) as is_notebook,
    min(started_at) as started_at,
    max(to_at) as to_at,
    max(measured_until_at) as measured_until_at,
    coalesce(sum(all_idle_ms / devices), 0) >= 298000 as has_idled
from stored_holding_figures as held
left join (select distinct workload_key, true as is_mixed from stored_idle_pieces where job_key is not null)
    using (workload_key)
group by workload_key
having bool_or(has_finished) and bool_and(coalesce(held.started_at >= getvariable('from_at'), false))
    and min((held.scope_id, part, held.job, held.user_name))
        is not distinct from max((held.scope_id, part, held.job, held.user_name))
    and coalesce(sum(lopsided_ms / devices), 0) < 298000
    and bool_or(has_hung) is not true
    and count(volume_bytes) = 0
    and not (has_idled and count(is_mixed) > 0)
