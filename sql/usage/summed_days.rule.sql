-- Sums daily totals by share, time step and denominator, and by `user` and `node` if they have those.
-- They must be of days that no share or step cuts, so each row counts whole or not at all.
create macro summed_days(daily, day_shares, day_steps) as table
select
    columns('^(share_id|step_id|held_denominator|user|node)$'),
    sum(held)::hugeint as held,
    sum(millicore_seconds)::hugeint as millicore_seconds,
    sum(memory_kib_seconds)::hugeint as memory_kib_seconds,
    whole_sum(billing_seconds)::hugeint as billing_seconds,
    sum(columns('^(down|estimated|used_byte_seconds)$|_ms$|_sum$'))
from query_table(daily)
join (from query_table(day_shares)) as owned using (scope_id)
join query_table(day_steps) using (day_at)
where owned.from_at <= day_at and day_at < owned.to_at
group by all;
