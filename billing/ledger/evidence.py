"""Freezes the evidence of a close, and reads it back as rows.

A close keeps the shares that it billed, and a copy of each day's holdings that they lie in.
Closes that billed the same holdings share one copy. Format 1 stored the rows themselves.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa

from gpuledger.billing.ledger.records import damaged
from gpuledger.billing.rating import quantities
from gpuledger.billing.rating.history import MonthKey
from gpuledger.billing.rating.quantities import MonthShares
from gpuledger.core.times import ALWAYS, Span, hull
from gpuledger.metering.model.evidence import (
    EVIDENCE,
    EVIDENCE_HOLDINGS,
    EVIDENCE_PAID_CARDS,
    EVIDENCE_SHARES,
)
from gpuledger.metering.model.partitions import texts
from gpuledger.metering.store.change import Change
from gpuledger.metering.store.lake import File
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.metering.store.store import Store
from gpuledger.metering.store.workers import thread_pool
from gpuledger.sql import arrow
from gpuledger.sql.session import Copied, Parquet, Result, Stacked, Table, result_of

_SHARES = EVIDENCE_SHARES.append(pa.field("close_id", pa.int64()))
_FILES = pa.schema({"close_id": pa.int64(), "file": pa.string()})
_COPIES_AT_ONCE = 4


def freeze(store: Store, change: Change, held: Sequence[MonthShares]) -> File:
    """Returns the file that lists the others."""
    span, snapshot = hull([entry.month.billed_span for entry in held]), change.snapshot
    shares = quantities.billed_shares(held).select(EVIDENCE_SHARES.names)
    files = [change.write("evidence_shares", "", span, shares)]
    if paid := quantities.paid_cards(store, snapshot, held):
        files.append(change.write("evidence_paid_cards", "", span, paid))
    files += _kept(store, change, quantities.holdings_files(snapshot, held))
    return change.write("evidence_files", "", span, texts(path=[file.path for file in files]))


def _kept(store: Store, change: Change, holdings: Sequence[File]) -> list[File]:
    copies = {file.sha256: file for file in change.snapshot.files("evidence_holdings")}

    def keep(file: File) -> File:
        known = copies.get(file.sha256)
        if known and not store.lake.damage(known):
            return known
        return store.lake.copy_as(file, "evidence_holdings")

    with thread_pool(_COPIES_AT_ONCE) as pool:
        started = [pool.submit(keep, file) for file in holdings if file.row_count]
        # Those that were made are listed first, so that a failure leaves none behind.
        made = {one.result() for one in started if not one.exception()}
    change.add(sorted(made - set(copies.values())))
    return [one.result() for one in started]


def parts(store: Store, snapshot: Snapshot, file: File) -> list[File]:
    """The further files that a close's evidence consists of."""
    if file.table_name == "evidence":
        return []
    listed = {
        part.path: part
        for name in ("evidence_shares", "evidence_paid_cards", "evidence_holdings")
        for part in snapshot.files(name, file.span)
    }
    paths = store.lake.read(file)["path"].to_pylist()
    if lost := [path for path in paths if path not in listed]:
        raise damaged(f"The evidence {lost[0]} is not in the catalog")
    return [listed[path] for path in paths]


def frozen_rows(
    store: Store, snapshot: Snapshot, file: File, month: MonthKey | None = None
) -> Table:
    """What one close froze: at least the rows of one month, or else all."""
    if file.table_name == "evidence":
        return store.parquet("evidence", [file])
    return _kept_rows(store, snapshot, {0: file}, month and {month: 0}, ALWAYS)


def frozen_shares(store: Store, snapshot: Snapshot, file: File) -> Table:
    shares = [one for one in parts(store, snapshot, file) if one.table_name == "evidence_shares"]
    return store.parquet("evidence_shares", shares)


def standing_rows(
    store: Store,
    snapshot: Snapshot,
    files: Mapping[int, File],
    standing: Mapping[MonthKey, int],
    span: Span,
) -> Table:
    """The rows of some months, clipped to a span, each from the close that `standing` names."""
    near = {by: file for by, file in files.items() if file.span.clip(span).seconds}
    old = {by: file for by, file in near.items() if file.table_name == "evidence"}
    new = {by: file for by, file in near.items() if by not in old}
    kept = _kept_rows(store, snapshot, new, standing, span)
    if not old:
        return kept
    paths = [store.lake.local(file) for file in old.values()]
    stored = result_of(
        "int_record",
        frozen_evidence=Parquet(paths, EVIDENCE, list(map(str, old)), "close_id"),
        standing_months=texts(
            tenant=[tenant for tenant, _ in standing],
            period=[period for _, period in standing],
            close_id=list(map(str, standing.values())),
        ),
        from_at=span.from_at,
        to_at=span.to_at,
    )
    return Stacked([stored, kept])


def _kept_rows(
    store: Store,
    snapshot: Snapshot,
    files: Mapping[int, File],
    standing: Mapping[MonthKey, int] | None,
    span: Span,
) -> Result:
    found = [(by, part) for by, file in files.items() for part in parts(store, snapshot, file)]
    shares = [
        (*(row | during._asdict()).values(), by)
        for by, row in standing_in(store, found, "evidence_shares", standing)
        if (during := Span(row["from_at"], row["to_at"]).clip(span)).seconds
    ]
    copies = [
        (by, part)
        for by, part in found
        if part.table_name == "evidence_holdings" and part.span.clip(span).seconds
    ]
    labels = {part: str(n) for n, part in enumerate(sorted({part for _, part in copies}))}
    paths = [store.lake.local(part) for part in labels]
    evidence = result_of(
        "int_kept_evidence",
        kept_holdings=Parquet(paths, EVIDENCE_HOLDINGS, list(labels.values()), "file"),
        kept_shares=Copied(arrow.from_rows(_SHARES, shares)),
        kept_files=Copied(arrow.from_rows(_FILES, [(by, labels[part]) for by, part in copies])),
    )
    if not (paid := standing_in(store, found, "evidence_paid_cards", standing)):
        return evidence
    cards = arrow.from_rows(EVIDENCE_PAID_CARDS, [tuple(row.values()) for _, row in paid])
    return result_of("int_kept_evidence_less_pods", **evidence.inputs, kept_paid_cards=cards)


def standing_in(
    store: Store,
    found: Collection[tuple[int, File]],
    table_name: str,
    standing: Mapping[MonthKey, int] | None,
) -> list[tuple[int, dict[str, Any]]]:
    """The rows of a small table, with the close that each is from."""
    return [
        (by, row)
        for by, part in found
        if part.table_name == table_name
        for row in store.lake.read(part).to_pylist()
        if standing is None or standing.get(_month_of(row)) == by
    ]


def _month_of(row: Mapping[str, Any]) -> MonthKey:
    """The shared costs of a month are frozen together, and listed without a name."""
    return "" if row["tenant"].startswith(" ") else row["tenant"], row["period"]
