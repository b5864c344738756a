-- Grain: one row per cluster and day on which a job of the page may have run.
-- Reads: int_page_jobs, owners, shares
with days as (
    select distinct
        owner_id, first_share_id, last_share_id,
        unnest(range(first_day_at, last_day_at + 1, 86400)) as day_at
    from int_page_jobs
)

select cluster, day_at, list(distinct scope_id) as scope_ids
from days
join owners using (owner_id)
join shares using (share_id)
where share_id between first_share_id and last_share_id
group by cluster, day_at
