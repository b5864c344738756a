-- Grain: one row per day and allocation that has an annotation that the settings name.
-- Reads: allocations
-- Without a row count, DuckDB would hash the holdings to look these few rows up in them.
-- Stored
select day_at, allocation_id, kept_annotations from allocations where kept_annotations is not null
