-- Grain: that of the holdings mart, for some jobs only.
-- Reads: holdings_nearby
-- Values: row_keys
-- Stored
select * exclude (
    part, workload, user_name, node, estimated, device_count, is_shared, holds_node, slices,
    start_source, end_source, share_source
)
from holdings_nearby
where row_key(true, job, null, null) in (select unnest(getvariable('row_keys')::ubigint[]))
