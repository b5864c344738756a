-- Grain: one row per share, time step and denominator of what is held.
-- Reads: totals, shares, steps
-- Values: bills_starting
-- `totals` has only days that no share or step cuts, so each row counts whole or not at all.
select
    share_id, step_id, held_denominator,
    sum(held)::hugeint as held,
    sum(millicore_seconds)::hugeint as millicore_seconds,
    sum(memory_kib_seconds)::hugeint as memory_kib_seconds,
    whole_sum(billing_seconds)::hugeint as billing_seconds,
    sum(columns('^(down|estimated|used_byte_seconds)$|_ms$|_sum$'))
from totals
join shares using (scope_id)
join steps using (day_at)
where shares.from_at <= day_at and day_at < shares.to_at
    and (not is_starting or getvariable('bills_starting'))
group by share_id, step_id, held_denominator
