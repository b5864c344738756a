"""Offers the activity mart to a query, in finer detail where the query cuts an hour."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from gpuledger.core.times import DAY, HOUR, SLOT, Span
from gpuledger.metering.marts import freshness
from gpuledger.metering.marts.measuring import afresh, windows
from gpuledger.metering.model.mart_schemas import ACTIVITY
from gpuledger.metering.model.partitions import conform, integers
from gpuledger.metering.query.attribution import Share
from gpuledger.metering.query.scopes import share_table
from gpuledger.metering.settings import MeteringSettings
from gpuledger.metering.store.lake import File
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.metering.store.store import Store
from gpuledger.sql.session import Parquet, Sifted, Stacked, Table, result_of

# A scan of its own is worth planning only if it skips most of a large file.
LEAST_ROWS, _MOST_SCOPES = 20_000, 500
Places = Mapping[tuple[str, int], frozenset[int]]
"""By cluster and day, the scopes that are wanted."""


def activity_table(
    store: Store,
    snapshot: Snapshot,
    settings: MeteringSettings,
    span: Span,
    shares: Sequence[Share],
    files: Sequence[File],
) -> Table:
    """The `activity` of a query. An hour that the span only partly covers has a row a slot."""
    files = files if shares else []
    edges = sorted({Span(at, at + 1).widen(HOUR) for at in span if at % HOUR})
    hours = [hour for hour in edges if snapshot.files("samples", hour)]
    if not (files and hours):
        return store.parquet("activity", files)

    def by_slot(cluster: str) -> pa.Table:
        def stored(table_name: str) -> Parquet:
            found = {file for hour in hours for file in snapshot.files(table_name, hour, cluster)}
            return store.parquet(table_name, found)

        owned = {"all_holdings": stored("holdings"), "shares": share_table(shares)}
        inputs = {
            "holdings": result_of("int_shared_holdings", **owned),
            "all_holdings": owned["all_holdings"],
            "readings": stored("readings"),
            "windows": windows(hours),
            "idle_below_permille": freshness.options_for(snapshot, settings).idle_below_permille,
            "grain_seconds": SLOT,
        }
        return conform(afresh(store, stored("samples"), inputs), ACTIVITY)

    clusters = sorted({share.scope.cluster for share in shares})
    return result_of(
        "int_refined_activity",
        hourly_activity=store.parquet("activity", files),
        fine_activity=pa.concat_tables(map(by_slot, clusters)),
        fine_hours=integers(hour_at=[hour.from_at for hour in hours]),
    )


def activity_in(
    store: Store,
    snapshot: Snapshot,
    settings: MeteringSettings,
    span: Span,
    shares: Sequence[Share],
    places: Places,
) -> Table:
    """Like `activity_table`, but what is not in the places may be left out."""
    cut_days = {at // DAY * DAY for at in span if at % HOUR}
    files = files_in(snapshot, "activity", span, places)
    whole = sifted(store, "activity", [f for f in files if f.day_at not in cut_days], places)
    if not (cut := [file for file in files if file.day_at in cut_days]):
        return whole
    scope_ids = frozenset().union(*(places[file.cluster, file.day_at] for file in cut))
    wanted = [share for share in shares if share.scope.scope_id in scope_ids]
    return Stacked([whole, activity_table(store, snapshot, settings, span, wanted, cut)])


def files_in(snapshot: Snapshot, table_name: str, span: Span, places: Places) -> list[File]:
    return [f for f in snapshot.files(table_name, span) if (f.cluster, f.day_at) in places]


def sifted(store: Store, table_name: str, files: Sequence[File], places: Places) -> Table:
    """Files of a mart, which skip the scopes that are not wanted where that pays."""

    def wanted(file: File) -> frozenset[int] | None:
        scope_ids = places[file.cluster, file.day_at]
        is_worth_it = file.row_count >= LEAST_ROWS and len(scope_ids) <= _MOST_SCOPES
        return scope_ids if is_worth_it else None

    return Sifted(store.parquet(table_name, files), list(map(wanted, files)))
