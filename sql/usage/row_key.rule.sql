-- A hash of those names of a workload that usage is grouped by.
create macro row_key(dimensions, workload, workload_id, job, user_name, node) as hash(
    if(list_contains(dimensions, 'workload'), workload, null),
    if(list_contains(dimensions, 'workload_id'), workload_id, null),
    if(list_contains(dimensions, 'job'), job, null),
    if(list_contains(dimensions, 'user'), user_name, null),
    if(list_contains(dimensions, 'node'), node, null)
);
