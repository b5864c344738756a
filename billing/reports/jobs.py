"""What `mfu` and `goodput` share: a row for each job, and the inputs of their models."""

from decimal import Decimal

from typing_extensions import TypedDict

from gpuledger.billing.reports.inputs import Inputs
from gpuledger.billing.reports.report import Rows
from gpuledger.metering.query.activity import activity_in, files_in, sifted
from gpuledger.metering.query.attribution import Share
from gpuledger.metering.query.foremost import Ranking, choose
from gpuledger.metering.query.picking import Picked
from gpuledger.metering.query.question import Question
from gpuledger.sql.session import Table, result_of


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
    store, settings, snapshot, span, shares, _ = inputs
    picked, given = Picked(question.users), inputs.shared() | {"owners": inputs.owners()}
    given["holdings"] = _holdings(inputs, question)
    paging = {"page_rows": question.limit, "page_offset": question.offset}
    with store.session() as session:
        given["page_jobs"] = jobs = result_of("int_page_jobs", **given, **paging)
        found = session.rows("page_places", **jobs.inputs)
        places = {(row["cluster"], row["day_at"]): frozenset(row["scope_ids"]) for row in found}
        activity = picked.activity(activity_in(store, snapshot, settings, span, shares, places))
        readings = store.parquet("readings", files_in(snapshot, "readings", span, places), True)
        rows = session.table(model, **given, **values, activity=activity, readings=readings)
    return list(rows.to_pylist())


def _holdings(inputs: Inputs, question: Question) -> Table:
    """For a page, only those of the jobs that may be on it or before it."""
    store, settings, snapshot, span, shares, _ = inputs
    ranking = Ranking(shares, inputs.owner_ids(), None, is_by_job=True)
    is_page = question.limit and question.users is None
    if chosen := is_page and choose(store, snapshot, settings, span, ranking, question.page.stop):
        files = files_in(snapshot, "holdings", span, chosen.places)
        nearby = sifted(store, "holdings", files, chosen.places)
        return result_of("int_holdings_of_rows", holdings_nearby=nearby, row_keys=chosen.row_keys)
    return Picked(question.users).holdings(inputs.holdings())
