-- Grain: one row per holding and five-minute period with samples that name it.
-- Stored
with matched as (from int_labelled_samples)

from summed_periods(matched, getvariable('idle_below_permille'))
