-- Grain: that of the activity mart, for some jobs or workloads only.
-- Reads: activity_nearby
-- Values: is_by_job, row_keys
from activity_nearby
where row_key(getvariable('is_by_job'), job, workload, allocation_id)
    in (select unnest(getvariable('row_keys')::ubigint[]))
