"""What `mfu` and `goodput` share: a row for each job, and the inputs of their models."""

from decimal import Decimal

from typing_extensions import TypedDict

from gpuledger.billing.reports.inputs import Inputs
from gpuledger.billing.reports.report import Rows
from gpuledger.metering.query.activity import activity_in, files_in, sifted
from gpuledger.metering.query.attribution import Share
from gpuledger.metering.query.picking import Picked
from gpuledger.metering.query.question import Question
from gpuledger.sql.session import Copied


class JobRow(TypedDict):
    tenant: str
    cluster: str
    namespace: str | None
    job: str
    sku: str
    gpu_hours: float
    cost: Decimal | None


def is_of_a_job(share: Share) -> bool:
    # A launcher pod holds no GPU, yet may be the one that publishes the job's figures.
    return share.tenant is not None and share.scope.meter in ("gpu", "")


def job_rows(model: str, inputs: Inputs, question: Question, **values: object) -> Rows:
    """Ranks all jobs by their held time, and then reads only where those on the page ran."""
    picked, store = Picked(question.users), inputs.store
    shared = inputs.shared() | {"owners": inputs.owners()}
    ranking = {
        "holdings": picked.holdings(inputs.holdings()),
        "page_rows": question.limit,
        "page_offset": question.offset,
    }
    with store.session() as session:
        jobs = session.table("int_page_jobs", **shared, **ranking)
        found = session.rows("page_places", **shared, **ranking)
    places = {(row["cluster"], row["day_at"]): frozenset(row["scope_ids"]) for row in found}
    snapshot, span = inputs.snapshot, inputs.span
    holdings = sifted(store, "holdings", files_in(snapshot, "holdings", span, places), places)
    activity = activity_in(store, snapshot, inputs.settings, span, inputs.shares, places)
    with store.session() as session:
        rows = session.table(
            model,
            **shared,
            **values,
            page_jobs=Copied(jobs),
            holdings=picked.holdings(holdings),
            activity=picked.activity(activity),
            readings=store.parquet("readings", files_in(snapshot, "readings", span, places), True),
        )
    return list(rows.to_pylist())
