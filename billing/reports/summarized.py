"""The summaries that reports read, which are stored as days finish."""

from gpuledger.billing.rating.held_sums import HELD_SUMS
from gpuledger.billing.reports import fleet_summaries, waste_summaries
from gpuledger.billing.reports.settings import ReportSettings
from gpuledger.metering.marts import summaries
from gpuledger.metering.marts.summaries import LEAST_ROWS, Summary
from gpuledger.metering.query import node_totals
from gpuledger.metering.query.foremost import workload_amounts
from gpuledger.metering.store.store import Store


def all_summaries(settings: ReportSettings) -> list[Summary]:
    return [
        HELD_SUMS,
        node_totals.summary(settings),
        workload_amounts(settings),
        *waste_summaries.all_summaries(settings),
        *fleet_summaries.all_summaries(settings),
    ]


def store_finished(
    store: Store, settings: ReportSettings, now_at: int, least_rows: int = LEAST_ROWS
) -> None:
    """Store the summaries of the days that collection no longer reads again."""
    done_at = settings.collection.done_at(now_at)
    summaries.store_finished(store, all_summaries(settings), done_at, least_rows)
