"""What every report starts from: shares with their owners and prices, offered to SQL."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from gpuledger.billing.reports.report import ReportRun
from gpuledger.billing.reports.settings import ReportSettings
from gpuledger.billing.reports.showback import price_book
from gpuledger.core.times import Span
from gpuledger.metering.marts import freshness
from gpuledger.metering.query import dimensions
from gpuledger.metering.query.activity import activity_table
from gpuledger.metering.query.attribution import Share
from gpuledger.metering.query.rates import RATE, Rates, scaled
from gpuledger.metering.query.scopes import asked_shares, share_table
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.metering.store.store import Store
from gpuledger.sql import arrow
from gpuledger.sql.session import Copied, Table

OWNERS = pa.schema(
    [
        ("share_id", pa.int32()),
        ("owner_id", pa.int32()),  # The same for one tenant, cluster and namespace.
        ("tenant", pa.string()),
        ("cluster", pa.string()),
        ("namespace", pa.string()),
        ("host_namespace", pa.string()),
        ("holder_kind", pa.string()),
        ("sku", pa.string()),
        ("profile", pa.string()),
        ("cards", pa.float64()),  # For each device held.
        ("peak_mhz", pa.int32()),
        ("bf16_tflops", pa.float64()),
        ("fp8_tflops", pa.float64()),
        ("idle_watts", pa.int32()),
        ("is_idle_measured", pa.bool_()),
        ("rate", RATE),  # For a device-hour or a GiB-hour.
        ("core_rate", RATE),  # For a requested core-hour.
        ("memory_rate", RATE),  # For a requested GiB-hour of main memory.
        ("billing_rate", RATE),  # For an hour of one of Slurm's billing units.
    ]
)
_SPECIFICATIONS = ("tensor_mhz", "bf16_tflops", "fp8_tflops", "idle_watts", "is_idle_measured")


class Inputs(NamedTuple):
    store: Store
    settings: ReportSettings
    snapshot: Snapshot
    span: Span
    """The span that was asked for, within the days that have data."""
    shares: Sequence[Share]
    """Split wherever their price changes."""
    rates: Sequence[Rates]
    """Each share's prices."""

    def shared(self, bills_starting: bool = False) -> dict[str, object]:
        """The inputs that `int_held` and `int_active` have in common."""
        return {
            "shares": Copied(share_table(self.shares)),
            "bills_starting": bills_starting or self.settings.bill_from == "bound",
        }

    def holdings(self) -> Table:
        return self.store.parquet("holdings", self.snapshot.files("holdings", self.span))

    def activity(self) -> Table:
        where = (self.snapshot, self.settings, self.span, self.shares)
        return activity_table(self.store, *where, self.snapshot.files("activity", self.span))

    def facts(self, table_name: str, span: Span | None = None) -> Table:
        """The rows of a fact table, with the column `cluster` added."""
        files = self.snapshot.files(table_name, span or self.span)
        return self.store.parquet(table_name, files, with_cluster=True)

    def owner_ids(self) -> list[int]:
        """For each share, a number that is the same for one tenant, cluster and namespace."""
        numbers: dict[tuple[object, ...], int] = {}
        namespace, found = dimensions.of_share(self.settings)["namespace"], []
        for share in self.shares:
            place = (share.scope.cluster, namespace(share), share.scope.namespace)
            owner = (share.tenant, *place, share.scope.vcluster, *(share.ancestors or ()))
            found.append(numbers.setdefault(owner, len(numbers)))
        return found

    def owners(self) -> Table:
        read, owner_ids = dimensions.of_share(self.settings), self.owner_ids()
        rows = []
        for share_id, (share, rates) in enumerate(zip(self.shares, self.rates, strict=True)):
            scope, gpu = share.scope, share.gpu
            owner = (share.tenant, scope.cluster, read["namespace"](share) or None, scope.namespace)
            kind = (scope.kind, read["sku"](share), scope.profile, float(share.cards_per_device))
            peaks = [getattr(gpu, name, None) for name in _SPECIFICATIONS]
            prices = (
                scaled(rates.per_held_hour, scope.meter),
                scaled(rates.per_core_hour, "cpu"),
                scaled(rates.per_memory_byte_hour, "memory"),
                scaled(rates.per_billing_hour, "") if scope.kind == "job" else None,
            )
            rows.append((share_id, owner_ids[share_id], *owner, *kind, *peaks, *prices))
        return Copied(table(OWNERS, rows))


def of_all_tenants(run: ReportRun) -> ReportRun:
    """For a report that needs other tenants' shares. It must then narrow its rows itself."""
    return run._replace(question=replace(run.question, tenant=None, seen_by=None))


def is_billed_gpu(share: Share) -> bool:
    return share.tenant is not None and share.scope.meter == "gpu"


def gather(run: ReportRun, wanted: Callable[[Share], bool] = is_billed_gpu) -> Inputs:
    """Read and price the `wanted` shares. They are only those that the question takes in."""
    store, settings, question, _ = run
    snapshot = freshness.current(store, settings)
    span = question.span.clip(snapshot.extent() or Span(0, 0))
    span = span if span.seconds else Span(0, 0)
    book = price_book(settings)
    priced = [
        (share._replace(span=part), rates)
        for share in asked_shares(store.lake, snapshot, settings, span, question)
        if wanted(share)
        for part, rates in book.rates(share)
    ]
    return Inputs(store, settings, snapshot, span, [s for s, _ in priced], [r for _, r in priced])


def table(schema: pa.Schema, rows: Iterable[Sequence[object]]) -> pa.Table:
    return arrow.from_rows(schema, rows)
