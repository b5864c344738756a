-- Grain: one row per owner, workload and kind of waste, by `finding_rank` and then by cost.
-- Reads: int_shown_spells, int_findings, int_named_holdings, owners, other_findings
-- Values: most_rows, only_kind, only_open, ordered_by
-- With `by_spell`, each spell has a row of its own. Otherwise `spell_at` starts the last one.
-- `other_findings` are those that Python prices: unused commitments.
-- Only the first `most_rows`, and those that tie with them, are given names and evidence.
with findings as not materialized (
    select *, finding_rank(getvariable('ordered_by'), idle_gpu_hours, since_at) as rank
    from int_findings
    where kind = coalesce(getvariable('only_kind'), kind)
),

foremost as (
    from findings
    order by rank desc, idle_cost desc nulls last, idle_gpu_hours desc
    limit getvariable('most_rows')
),

listed as materialized (
    from findings
    semi join foremost
        on foremost.idle_cost is not distinct from findings.idle_cost
        and (foremost.rank, foremost.idle_gpu_hours) = (findings.rank, findings.idle_gpu_hours)
),

summed as (
    select
        owner_id, workload_key, kind, spell,
        max(since_at) as spell_at,
        max(until_at) as until_at,
        coalesce(arg_max(has_ended, until_at), false) as has_resumed,
        count(distinct since_at) as spells,
        sum(seconds) / greatest(1, count(distinct part)) as seconds,
        max(starting_seconds) as starting_seconds,
        max(most_devices) as devices,
        max(idle_devices) as idle_devices,
        max(memory_mib) as memory_mib,
        max(peak_permille) as peak_permille,
        max(profile) as profile,
        arg_max(if(is_hang, {watts: watts, idle_watts: idle_watts}, null), until_at) as hang,
        max(served_at) as served_at
    from int_shown_spells
    semi join listed using (owner_id, workload_key, kind, spell)
    group by all
),

held as (
    select
        owner_id, workload_key,
        max(allocation_id) as workload_id,
        max(workload) as workload,
        max(job) filter (where devices > 0) as job,
        max(user_name) filter (where devices > 0) as "user",
        bool_or(is_notebook) as is_notebook,
        min(started_at) as began_at,
        max(to_at) as held_until_at,
        bool_or(has_finished) as has_finished,
        max(measured_until_at) as measured_until_at
    from int_named_holdings
    semi join listed using (workload_key)
    group by all
)

select * exclude (owner_id, workload_key, spell)
from listed
join summed using (owner_id, workload_key, kind, spell)
join held using (owner_id, workload_key)
join (select share_id, tenant, cluster, namespace, sku from owners) using (share_id)
where not (getvariable('only_open') and (has_resumed or has_finished))
union all by name
select *, finding_rank(getvariable('ordered_by'), idle_gpu_hours, since_at) as rank
from other_findings
where kind = coalesce(getvariable('only_kind'), kind)
order by rank desc, idle_cost desc nulls last, idle_gpu_hours desc,
    tenant, cluster, workload, workload_id, kind, since_at
