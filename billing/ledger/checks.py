"""Runs the SQL checks that guard money, before a close commits and in `verify`.

Each check is a NAME.check.sql beside its model, and returns the rows that break its promise.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from zoneinfo import ZoneInfo

from gpuledger.billing.ledger import billed
from gpuledger.billing.ledger.evidence import freeze, frozen_rows, frozen_shares, standing_rows
from gpuledger.billing.ledger.plan import Plan
from gpuledger.billing.ledger.rater import Rated
from gpuledger.billing.rating import quantities
from gpuledger.billing.rating.month import Month
from gpuledger.billing.rating.quantities import MonthShares
from gpuledger.billing.terms.prices import Product
from gpuledger.core.errors import Refusal
from gpuledger.core.times import DAY, Span, hull, iso, month_span, union
from gpuledger.metering.query.scopes import share_table
from gpuledger.metering.store.change import Change
from gpuledger.metering.store.lake import File
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.metering.store.store import Store
from gpuledger.sql.session import Table

_ROWS_CHECKED_AT_ONCE = 300_000
_ROWS_SHOWN = 5
_REBUILD = (
    "Run `gpuledger rebuild`, or restore a backup if that day is pruned. "
    "If the fault stays, report it as a bug in gpuledger."
)


@contextmanager
def sound_holdings(store: Store, snapshot: Snapshot, period: str) -> Iterator[None]:
    """Checks the month's holdings while the close goes on, and refuses it before it commits."""
    with ThreadPoolExecutor(1) as pool:
        check = pool.submit(require_sound_holdings, store, snapshot, period, [period])
        try:
            yield
        finally:
            check.result()  # A fault in the holdings explains whatever else went wrong.


def require_sound_holdings(
    store: Store, snapshot: Snapshot, period: str, months: Iterable[str]
) -> None:
    """Refuses the close of `period` unless the holdings of these months, in any zone, are sound."""
    spans = (month_span(month, ZoneInfo("UTC")) for month in months)
    wide = union(Span(span.from_at - DAY, span.to_at + DAY) for span in spans)
    if problems := [found for span in wide for found in _holding_problems(store, snapshot, span)]:
        raise _refusal(period, problems, _REBUILD)


def freeze_checked(
    store: Store, change: Change, period: str, rated: Sequence[Rated], pools: Sequence[MonthShares]
) -> File:
    """Writes the evidence of a close, and refuses the close unless it is sound."""
    held = [*(one.held for one in rated), *pools]
    adjusted = {entry.month.period for entry in held} - {period}
    require_sound_holdings(store, change.snapshot, period, adjusted)
    file = freeze(store, change, held)
    evidence = frozen_rows(store, change.snapshot, file)
    shares = [share for entry in held for share in entry.shares]
    # With sound holdings, these two rule out a second billed twice without a search for it.
    problems = [
        f"What {shares[row['share_id']].tenant} held in {shares[row['share_id']].scope.cluster} "
        f"from {iso(row['from_at'])} would be billed twice."
        for row in _found(store, "int_held.check", shares=share_table(shares))
    ]
    # The months were rated from each day's sums. Here every row that was kept is added up anew.
    sums = {one.held.month: list(one.rating.sums) for one in rated}
    sums |= quantities.measure_holdings(store, change.snapshot, pools)
    frozen = quantities.measure(store, evidence, {entry.month: entry.products for entry in held})
    problems += [
        f"The evidence of {month.key[0].strip()} for {month.period} does not add up to its "
        "holdings."
        for month in sums
        if frozen[month] != sums[month]
    ]
    products = {one.held.month: one.held.products for one in rated}
    # Each row lies within a share, so the rows are searched only if a share reaches outside.
    if _outside(store, frozen_shares(store, change.snapshot, file), products):
        problems += _outside(store, evidence, products)
    problems += _commitment_problems(store, evidence, products)
    if problems:
        fix = "Run `gpuledger rebuild`, and close again. If the fault stays, report it as a bug."
        raise _refusal(period, problems, fix)
    return file


def require_billed_once(
    planned: Plan, snapshot: Snapshot, close_id: int, file: File, held: Sequence[MonthShares]
) -> None:
    """Refuses the close if its evidence has a second that stands billed to another month.

    A month whose holdings have changed is about to give that second back, and is no obstacle.
    """
    rater, ledger = planned.rater, planned.rater.records
    frozen = {
        (name if entry.month.alias is None else "", period): close_id
        for entry in held
        for name, period in [entry.month.key]
    }
    new = {entry.month.key for entry in planned.due}
    others = [ledger.month(closed) for closed in ledger.months.values()]
    others += [entry.month for entry in held if entry.month.key not in new]
    reach = {entry.month.billed_span for entry in held}
    spans = {rater.reach(month) for month in others} | {month.billed_span for month in others}
    if not (common := [part for a in reach for b in spans if (part := a.clip(b)).seconds]):
        return
    span, standing = hull(common), ledger.standing | frozen
    files = {by: ledger.evidence(by) for by in set(standing.values()) - {close_id}}
    record = standing_rows(rater.store, snapshot, files | {close_id: file}, standing, span)
    checked = {one.revision.month.key for entry in planned.due for one in entry.checked}
    written = {entry.month.key for entry in held}
    problems = [
        f"{double.workload} in {double.cluster}, within {double.span}, would be billed for both "
        + " and ".join(f"{period} of {name.strip()}" for name, period in sorted(pair))
        + "."
        for double in billed.doubles(rater.store, rater.snapshot, record, record)
        if written & (pair := {double.month, double.other})
        and not any(rater.will_revise(key) for key in pair - written - checked)
    ]
    if problems:
        fix = "`invoice tie-out` shows what stands billed. Report this as a bug in gpuledger."
        raise _refusal(planned.period, problems[:_ROWS_SHOWN], fix)


def mart_problems(store: Store, snapshot: Snapshot) -> Iterator[str]:
    """What is wrong with the stored marts."""
    for part in _parts(snapshot):
        holdings, activity, totals = (
            store.parquet(name, snapshot.files(name, part), with_cluster=True)
            for name in ("holdings", "activity", "totals")
        )
        days = _found(store, "mart_activity.check", holdings=holdings, activity=activity)
        days += _found(store, "mart_totals.check", totals=totals, activity=activity)
        problems = _holding_problems(store, snapshot, part) or [
            f"The usage of {cluster} on {iso(day_at)[:10]} does not add up to its holdings."
            for cluster, day_at in sorted({(row["cluster"], row["day_at"]) for row in days})
        ]
        yield from (f"{problem} {_REBUILD}" for problem in problems)


def _parts(snapshot: Snapshot) -> list[Span]:
    """The marts are read about a month at a time, or more where their days share files."""
    parts: list[Span] = []
    row_count = 0
    for span in sorted({file.span.widen(32 * DAY) for file in snapshot.files("holdings")}):
        files = snapshot.files("activity", span)
        rows, is_thin = sum(f.row_count for f in files), any(f.shared_sha256 for f in files)
        if parts and is_thin and row_count + rows <= _ROWS_CHECKED_AT_ONCE:
            parts[-1], row_count = hull([parts[-1], span]), row_count + rows
        else:
            parts.append(span)
            row_count = rows
    return parts


def evidence_problems(
    store: Store, file: File, evidence: Table, months: Mapping[Month, Sequence[Product]]
) -> list[str]:
    """What is wrong with the evidence that a close froze for these months."""
    rows = _found(store, "int_evidence.check", evidence=evidence)
    problems = [f"In {file.path}, {_fault(row)}" for row in rows]
    return (
        problems + _outside(store, evidence, months) + _commitment_problems(store, evidence, months)
    )


def _holding_problems(store: Store, snapshot: Snapshot, span: Span) -> list[str]:
    holdings = store.parquet("holdings", snapshot.files("holdings", span), with_cluster=True)
    scopes = store.parquet("scopes", snapshot.files("scopes", span))
    rows = _found(store, "mart_holdings.check", holdings=holdings, scopes=scopes)
    return [f"In the holdings, {_fault(row)}" for row in rows]


def _outside(store: Store, evidence: Table, months: Iterable[Month]) -> list[str]:
    inputs = {"evidence": evidence, "billed_segments": quantities.billed_segments(months)}
    return [
        f"The evidence of {row['tenant']} for {row['period']} has time outside that month's rating."
        for row in _found(store, "int_billed_stretches.check", **inputs)
    ]


def _commitment_problems(
    store: Store, evidence: Table, months: Mapping[Month, Sequence[Product]]
) -> list[str]:
    if not (committed := quantities.committed_products(months)):
        return []
    inputs = {"evidence": evidence, "billed_segments": quantities.billed_segments(months)}
    return [
        f"The committed hours of {row['tenant']} in {row['period']} differ from those billed."
        for row in _found(store, "committed_time.check", **inputs, committed_products=committed)
    ]


def _found(store: Store, check: str, **inputs: object) -> list[dict[str, Any]]:
    with store.session() as session:
        return list(session.table(check, _ROWS_SHOWN, **inputs).to_pylist())


def _fault(row: dict[str, Any]) -> str:
    return f"{row['allocation_id']} of {row['cluster']} at {iso(row['from_at'])} {row['fault']}."


def _refusal(period: str, problems: Sequence[str], fix: str) -> Refusal:
    listed = "".join(f"- {problem}\n" for problem in problems)
    return Refusal(f"{period} cannot close, and nothing was issued:\n{listed}{fix}")
