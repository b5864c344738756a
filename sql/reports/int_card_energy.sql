-- Grain: one row per window and GPU model, as the exporter spells it.
-- Reads: samples, windows
-- The energy of every card, held or free. A card that several pods or slices share has a row of
-- samples for each, and all of them give the power of the whole card.
-- A five-minute slot counts for the window that it starts in.
with slots as (
    select
        period_at,
        any_value(hash(model)) as model_key,  -- A text for each group would not fit in memory.
        sum(power_watts::int * sample_count) / sum(sample_count) as watts,
        least(300, max(last_second + interval_seconds) - min(first_second)) as seconds
    from samples
    where power_watts is not null
    group by hash(node, device), period_at
),

models as (
    select period_at, model_key, sum(seconds) as seconds, sum(watts * seconds) as watt_seconds
    from slots
    group by period_at, model_key
)

select day_at, from_at, model, sum(seconds) as card_seconds, sum(watt_seconds) as watt_seconds
from models
join (select distinct model from samples) on hash(model) = model_key
join windows on day_at = day_of(period_at) and period_at >= from_at and period_at < to_at
group by day_at, from_at, model
