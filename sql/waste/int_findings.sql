-- Grain: one row per owner, workload and kind of waste, or with `by_spell` one per spell.
-- Reads: int_shown_spells
-- Values: by_spell
-- Shared
from finding_sums(int_shown_spells, getvariable('by_spell'))
