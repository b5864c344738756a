-- Grain: that of the activity mart, for some rows of usage only.
-- Reads: activity_nearby
-- Values: dimensions, row_keys
from activity_nearby
where row_key(getvariable('dimensions'), workload, allocation_id, job, user_name, node)
    in (select unnest(getvariable('row_keys')::ubigint[]))
