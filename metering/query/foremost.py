"""Finds where the largest jobs or workloads ran, so that a page of them is measured only there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from gpuledger.core.times import DAY, Span
from gpuledger.metering.marts import summaries
from gpuledger.metering.marts.summaries import Piece, Summary
from gpuledger.metering.model.partitions import day_span
from gpuledger.metering.query.activity import Places
from gpuledger.metering.query.attribution import Share
from gpuledger.metering.query.blocks import fewest_periods
from gpuledger.metering.query.rates import GIB, RATE, Rates, scaled
from gpuledger.metering.query.scopes import share_table
from gpuledger.metering.settings import MeteringSettings
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.metering.store.store import Store
from gpuledger.sql import arrow
from gpuledger.sql.session import Copied, Parquet, Sifted, result_of

# Fewer holdings are all measured in the time that it takes to rank them.
LEAST_HOLDINGS = 50_000
# How many rows may tie with the last one wanted. With more, none is left out.
_MOST_TIES = 1000
# More than the rounding of amounts, and of a figure to millionths.
_RELATIVE_DOUBT, _ABSOLUTE_DOUBT = Decimal("1e-5"), Decimal("5e-6")

_AMOUNTS = pa.schema(
    {"scope_id": pa.int64(), "job_key": pa.uint64(), "workload_key": pa.uint64()}
    | dict.fromkeys(("first_day_at", "last_day_at"), pa.int64())
    | dict.fromkeys(("held", "millicore_seconds"), pa.float64())
    | dict.fromkeys(("memory_kib_seconds", "billing_seconds"), pa.float64())
)
_WEIGHTS = pa.schema(
    dict.fromkeys(("share_id", "group_id"), pa.int32())
    | dict.fromkeys(("cards", "held_unit"), pa.float64())
    | dict.fromkeys(("held_rate", "core_rate", "memory_rate", "billing_rate"), RATE)
)
Row = dict[str, Any]


class Ranking(NamedTuple):
    shares: Sequence[Share]
    group_ids: Sequence[int]
    """For each share. A name that recurs in another group is another job or workload."""
    rates: Sequence[Rates] | None
    """For each share, if the costliest come first. Otherwise those with the most GPU-hours do."""
    is_by_job: bool


class Chosen(NamedTuple):
    row_keys: list[int]
    places: Places


def workload_amounts(settings: MeteringSettings) -> Summary:
    """What each workload of a block held, without its names."""
    values = {"bills_starting": settings.bill_from == "bound", "hash": duckdb.__version__}
    reads = ("scopes", "holdings")
    return Summary("workload_amounts", 1, _AMOUNTS, reads, _of_block, values, 8192, True)


def choose(
    store: Store,
    snapshot: Snapshot,
    settings: MeteringSettings,
    span: Span,
    ranking: Ranking,
    count: int,
) -> Chosen | None:
    """Some rows, among which are the first `count`. None if all might as well be measured."""
    if sum(file.row_count for file in snapshot.files("holdings", span)) < LEAST_HOLDINGS:
        return None
    with store.session() as session:
        rows = session.rows(
            "foremost_rows",
            **_amounts(store, snapshot, settings, span, ranking.shares),
            shares=Copied(share_table(ranking.shares)),
            weights=Copied(arrow.from_rows(_WEIGHTS, _weights(ranking))),
            bills_starting=settings.bill_from == "bound",
            is_by_job=ranking.is_by_job,
            is_priced=ranking.rates is not None,
            most_rows=count + _MOST_TIES,
        )
    known = [row for row in rows if row["cost"] is not None]
    if len(known) > count > 0:
        rows = [row for row in rows if _may_match(row, known[count - 1])]
    if len(rows) == count + _MOST_TIES:
        return None
    return Chosen([row["row_key"] for row in rows], _places(ranking, rows))


def _of_block(piece: Piece) -> pa.Table:
    shares = result_of("stg_whole_shares", steps=piece.windows(), scopes=piece.table("scopes"))
    with piece.workspace.session() as session:
        return session.table(
            "summary_workload_amounts",
            shares=shares,
            holdings=piece.table("holdings"),
            bills_starting=piece.values["bills_starting"],
        )


def _amounts(
    store: Store,
    snapshot: Snapshot,
    settings: MeteringSettings,
    span: Span,
    shares: Sequence[Share],
) -> dict[str, Sifted]:
    """The stored blocks, and the holdings of the other days."""
    stored = summaries.stored_files(snapshot, [workload_amounts(settings)], span)
    held = {(f.cluster, day_span(f.day_at)): f for f in snapshot.files("holdings", span)}
    wanted = fewest_periods(snapshot, shares, [*stored, *held])
    blocks, days = ([period for period in wanted if period in files] for files in (stored, held))
    paths = [store.lake.local(file) for block in blocks for file in stored[block]]
    holdings = store.parquet("holdings", [held[day] for day in days])
    return {
        "workload_amounts": Sifted(Parquet(paths, _AMOUNTS), [wanted[block] for block in blocks]),
        "holdings": Sifted(holdings, [wanted[day] for day in days]),
    }


def _weights(ranking: Ranking) -> Iterator[tuple[object, ...]]:
    for share_id, share in enumerate(ranking.shares):
        rates = ranking.rates[share_id] if ranking.rates else (None,) * 4
        meter, group_id = share.scope.meter, ranking.group_ids[share_id]
        sizes = float(share.cards_per_device), GIB if meter == "storage" else 1
        yield share_id, group_id, *sizes, *map(scaled, rates, (meter, "cpu", "memory", ""))


def _may_match(row: Row, last: Row) -> bool:
    """Whether the row may come as early as `last` once both are exact."""
    if row["cost"] is None:
        return True
    figure = "cost" if row["cost"] or last["cost"] else "gpu_hours"
    return Decimal(row[figure]) >= Decimal(last[figure]) * (1 - _RELATIVE_DOUBT) - _ABSOLUTE_DOUBT


def _places(ranking: Ranking, rows: Sequence[Row]) -> Places:
    of_group, places = defaultdict(list), defaultdict(set)
    for share_id, group_id in enumerate(ranking.group_ids):
        of_group[group_id].append(share_id)
    for row in rows:
        first, last = row["first_share_id"], row["last_share_id"]
        for share in (ranking.shares[n] for n in of_group[row["group_id"]] if first <= n <= last):
            for day_at in range(row["first_day_at"], row["last_day_at"] + 1, DAY):
                places[share.scope.cluster, day_at].add(share.scope.scope_id)
    return {place: frozenset(scope_ids) for place, scope_ids in places.items()}
