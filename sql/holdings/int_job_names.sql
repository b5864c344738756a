-- Grain: one row per day and pod or claim whose job is more than its direct owner.
-- Reads: allocations
-- Labels say so where a source gives them. Without labels, the names that the controllers give do.
-- Stored
with pods as (
    select
        day_at, allocation_id, namespace, name, owner,
        nullif(label_of(labels, 'vcluster_loft_sh_managed_by'), '') is not null as is_virtual,
        coalesce(
            'JobSet/' || label_of(labels, 'jobset_sigs_k8s_io_jobset_name'),
            'LeaderWorkerSet/' || label_of(labels, 'leaderworkerset_sigs_k8s_io_name'),
            case when label_of(labels, 'ray_io_originated_from_crd') = 'RayJob'
                then 'RayJob/' || label_of(labels, 'ray_io_originated_from_cr_name')
            end,
            'Job/' || label_of(labels, 'volcano_sh_job_name'),
            -- A PyTorchJob owns its pods itself. An MPIJob's launcher belongs to a Job between.
            case when owner is null or starts_with(owner, 'Job/') or is_virtual
                then if(
                    label_of(labels, 'training_kubeflow_org_operator_name') like 'mpi%',
                    'MPIJob/', 'PyTorchJob/'
                ) || label_of(labels, 'training_kubeflow_org_job_name')
            end
        ) as labelled_job
    from allocations
    where kind in ('pod', 'claim') and (labels is not null or owner is not null)
),

owners as (
    select distinct day_at, namespace, coalesce(labelled_job, owner) as owner from pods
),

-- A RayJob's cluster is named after it with a random ending, and its submitter is a Job of its name.
ray_clusters as (
    select
        day_at, namespace, owner,
        regexp_extract(owner, '^RayCluster/(.+?)(-raycluster)?-[a-z0-9]{5}$', 1) as ray_job
    from owners
    where starts_with(owner, 'RayCluster/')
),

ray_jobs as (
    select
        ray_clusters.day_at, ray_clusters.namespace, 'RayJob/' || ray_job as job,
        unnest([ray_clusters.owner, 'Job/' || ray_job]) as owner
    from ray_clusters
    semi join owners as submitters
        on submitters.day_at = ray_clusters.day_at and submitters.namespace = ray_clusters.namespace
        and regexp_extract(submitters.owner, '^(Ray)?Job/(.+)$', 2) = nullif(ray_job, '')
),

-- A LeaderWorkerSet's workers belong to a StatefulSet that is named after their leader's pod.
worker_sets as (
    select
        leaders.day_at, leaders.namespace, 'LeaderWorkerSet/' || leaders.owner[13:] as job,
        unnest([leaders.owner, 'StatefulSet/' || leaders.name]) as owner
    from (from pods where starts_with(owner, 'StatefulSet/')) as leaders
    semi join owners as workers
        on workers.day_at = leaders.day_at and workers.namespace = leaders.namespace
        and workers.owner = 'StatefulSet/' || leaders.name and workers.owner != leaders.owner
),

inferred as (
    select day_at, namespace, owner, min(job) as job
    from (from ray_jobs union all from worker_sets)
    group by all
)

select day_at, allocation_id, coalesce(labelled_job, inferred.job) as whole_job
from pods
left join inferred using (day_at, namespace, owner)
where whole_job is not null
