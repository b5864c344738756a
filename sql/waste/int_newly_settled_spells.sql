-- Grain: that of `summary_settled_spells`, for the workloads that this day or block settles.
-- Reads: int_idle_candidates, int_sliceable_candidates, int_settled_workloads
-- Stored
-- Every price is 1 here, so an idle spell's cost is its time.
select
    * exclude (cost), most_devices as devices, cost::bigint as ms,
    count(*) over (partition by workload_key) = 1 as is_lone
from int_idle_candidates
join int_settled_workloads using (workload_key)
where has_idled
union all by name
select * exclude (cost), 1 as devices, 'fits_mig' as cause, true as is_lone
from int_sliceable_candidates
join int_settled_workloads using (workload_key)
