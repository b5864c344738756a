-- Grain: one row per share, time step and denominator of what is held.
-- Reads: totals, shares, steps
-- Values: bills_starting
with billed as (from totals where not is_starting or getvariable('bills_starting'))

from summed_days(billed, shares, steps)
