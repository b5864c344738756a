-- A hash that tells an owner's jobs apart, or its workloads. It may differ in another DuckDB.
create macro row_key(is_by_job, job, workload, workload_id) as
    if(is_by_job, hash(job), hash(workload, workload_id));
