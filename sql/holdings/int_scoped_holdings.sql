-- Grain: one row per holding, with the scope it belongs to.
-- Reads: int_workload_holdings, int_other_holdings, int_job_names, int_subjects, stg_kept_annotations
-- Values: cluster, label_keys, user_places
-- Stored
with held as (from int_workload_holdings union all by name from int_other_holdings),

-- A holding is already cut wherever its namespace's attributes change.
named as (
    select held.* replace (coalesce(held.user_name, user_of(
        getvariable('user_places')::varchar[][], held.labels, kept.kept_annotations,
        spaces.attributes['labels'], spaces.attributes['annotations']
    )) as user_name)
    from held
    left join stg_kept_annotations as kept using (day_at, allocation_id)
    left join (
        from int_subjects where subject = 'namespace' and len(getvariable('user_places')) > 0
    ) as spaces
        on spaces.day_at = held.day_at and spaces.name = held.namespace
        and spaces.from_at <= held.from_at and spaces.to_at > held.from_at
),

scoped as (
    select
        * exclude (labels, picked),
        nullif(label_of(labels, 'vcluster_loft_sh_managed_by'), '') as vcluster,
        if(vcluster is null, null, label_of(labels, 'vcluster_loft_sh_object_name')) as virtual_name,
        {
            cluster: getvariable('cluster')::varchar,
            kind: kind,
            meter: meter,
            namespace: coalesce(namespace, ''),
            account: coalesce(account, ''),
            vcluster: coalesce(vcluster, ''),
            virtual_namespace: coalesce(
                if(vcluster is null, null, label_of(labels, 'vcluster_loft_sh_namespace')), ''
            ),
            model: coalesce(model, ''),
            profile: coalesce(profile, ''),
            priority_class: coalesce(priority_class, ''),
            qos: coalesce(qos, ''),
            slurm_partition: coalesce(slurm_partition, ''),
            labels: '{' || coalesce(array_to_string(list_sort(list_distinct(list_concat(
                picked, picked_labels(labels, 'pod:', getvariable('label_keys')::varchar[])
            ))), ','), '') || '}'
        } as scope
    from named
    left join int_job_names using (day_at, allocation_id)
)

select
    day_at,
    -- The high bits keep the scopes of one namespace or account together in a sorted file.
    (md5_number(scope.namespace || scope.account) >> 113)::bigint << 48
        | (md5_number(to_json(scope)::varchar) >> 80)::bigint as scope_id,
    scope,
    allocation_id,
    coalesce(part, 1)::smallint as part,
    coalesce(virtual_name, name, allocation_id) as workload,
    coalesce(whole_job, if(vcluster is null, owner, null), workload) as job,
    user_name, node, state, from_at, to_at, held_numerator, held_denominator,
    cpu_millicores, memory_bytes, estimated, holder,
    if(kind = 'job', billing_units, 0) as billing_units,
    coalesce(device_count, 0) as device_count,
    coalesce(is_shared, false) as is_shared,
    coalesce(holds_node, false) as holds_node,
    slices, created_at, started_at, outcome, restarts, start_source, end_source, share_source,
    resource, doubt
from scoped
