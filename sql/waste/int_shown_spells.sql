-- Grain: that of `int_waste_spells`. `spell` tells a workload's findings of one kind apart.
-- Reads: int_waste_spells
-- Values: by_spell
-- Shared
select *, if(getvariable('by_spell'), since_at, 0) as spell
from int_waste_spells
