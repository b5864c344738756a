"""Summaries: what a report needs of one cluster and day, without owners or prices.

A summary is one function of a day's marts and facts. Its result is stored once the day is
finished. For any other day, or part of one, the same function runs when a question is asked.
A stored file is used only while it matches the files that it was made from, so none is ever stale.

A summary may also be of a block of days, so that a month is three files and not thirty.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa

from gpuledger.core.times import ALWAYS, DAY, Span, step_at
from gpuledger.metering.model.partitions import conform, day_span, in_groups, integers
from gpuledger.metering.store import workers
from gpuledger.metering.store.lake import SUMMARY_PREFIX, File
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.metering.store.store import Store
from gpuledger.metering.store.workspace import Workspace
from gpuledger.sql import arrow
from gpuledger.sql.session import Copied, Parquet, Stacked, Table

# A day with fewer rows is summed about as quickly as its summary would be read.
LEAST_ROWS = 5000
_ROWS_AT_ONCE = 1_000_000
_BLOCK_SECONDS = 10 * DAY


class Piece(NamedTuple):
    """The time of one cluster that a summary is wanted for."""

    workspace: Workspace
    spans: Sequence[Span]
    """Only a block crosses midnight UTC. No row of the result may reach from one into another."""
    files: Sequence[File]
    values: Mapping[str, object]
    scope_ids: Collection[int] | None
    """If given, the rows of other scopes will not be read, and may be left out."""

    def table(self, table_name: str) -> Parquet:
        """The whole days of a table that the summary reads."""
        files = [file for file in self.files if file.table_name == table_name]
        return self.workspace.parquet(table_name, files)

    def windows(self) -> Copied:
        """The spans, as a table of day_at, from_at and to_at."""
        starts, ends = [span.from_at for span in self.spans], [span.to_at for span in self.spans]
        days = [at // DAY * DAY for at in starts]
        return Copied(integers(day_at=days, from_at=starts, to_at=ends))


class Summary(NamedTuple):
    name: str
    version: int
    """Raise it when `compute` changes its result."""
    schema: pa.Schema
    reads: tuple[str, ...]
    """The marts and facts that it is made from."""
    compute: Callable[[Piece], pa.Table | Mapping[str, pa.Table]]
    """Summaries that differ only in name and schema may share one, which gives each by name."""
    values: Mapping[str, object]
    """The settings that it depends on, as JSON could hold them."""
    group_rows: int = 131072
    """If rows are sorted by scope, small row groups let a tenant's question skip the others'."""
    is_of_blocks: bool = False
    parts: tuple["Summary", ...] = ()
    """Summaries of days that a block is made from. Their stored files are among its piece's."""

    @property
    def table_name(self) -> str:
        return SUMMARY_PREFIX + self.name


class _Period(NamedTuple):
    """One cluster's day or block."""

    cluster: str
    span: Span
    files: list[File]
    inputs: str
    stored: File | None

    @property
    def row_count(self) -> int:
        return sum(file.row_count for file in self.files)


_Part = tuple[_Period, list[Span]]
"""A day, and the spans that are wanted of it."""


def block_of(at: int) -> Span:
    """The 1st to the 10th of a UTC month, its 11th to 20th, or the rest of it."""
    month = step_at(at, "month", ZoneInfo("UTC"))
    number = min(2, (at - month.from_at) // _BLOCK_SECONDS)
    from_at = month.from_at + number * _BLOCK_SECONDS
    return Span(from_at, month.to_at if number == 2 else from_at + _BLOCK_SECONDS)


def read(
    workspace: Workspace,
    snapshot: Snapshot,
    summary: Summary,
    span: Span,
    cuts: Collection[int] = (),
    scope_ids: Collection[int] | None = None,
) -> Table:
    """The summary of a span, with the column `cluster` added.

    No row reaches across midnight UTC, or across one of the instants in `cuts`.
    """
    inside = sorted({at for at in cuts if at % DAY})
    stored: list[File] = []
    missing: list[_Part] = []
    for day in _Listing(snapshot, span).of(summary):
        part = day.span.clip(span)
        edges = [part.from_at, *(at for at in inside if part.from_at < at < part.to_at), part.to_at]
        spans = [Span(*pair) for pair in pairwise(edges)]
        if day.stored and spans == [day.span]:
            stored.append(day.stored)
        else:
            missing.append((day, spans))
    computed = []
    for group in _grouped(missing):
        files = [file for day, _ in group for file in day.files]
        wanted = [span for _, spans in group for span in spans]
        (rows,) = _computed([summary], Piece(workspace, wanted, files, summary.values, scope_ids))
        cluster = pa.repeat(arrow.array([group[0][0].cluster], pa.string())[0], len(rows))
        computed.append(rows.append_column("cluster", cluster))
    paths = [workspace.lake.local(file) for file in stored]
    found = Parquet(paths, summary.schema, [file.cluster for file in stored])
    return Stacked([found, Copied(pa.concat_tables(computed))]) if computed else found


def stored_files(
    snapshot: Snapshot, summaries: Sequence[Summary], span: Span
) -> dict[tuple[str, Span], list[File]]:
    """By cluster and day or block, the file of each of its summaries, where all are stored.

    It is for a reader that cuts each scope at instants of its own, and so sums the rest itself.
    A block is there only if the span has all of its days.
    """
    found: dict[tuple[str, Span], list[File]] = {}
    lacking, listing = set(), _Listing(snapshot, span)
    for summary in summaries:
        for period in listing.of(summary):
            if period.stored:
                found.setdefault(period[:2], []).append(period.stored)
            else:
                lacking.add(period[:2])
    return {period: files for period, files in found.items() if period not in lacking}


def store_finished(
    store: Store, summaries: Sequence[Summary], before_at: int, least_rows: int = LEAST_ROWS
) -> None:
    """Store the summaries of what is finished before an instant, and drop those that are stale.

    The write lock is held only to list the files, so a collection never waits for them.
    """
    listing = _Listing(store.snapshot(), ALWAYS)
    for is_of_blocks in (False, True):
        some = [summary for summary in summaries if summary.is_of_blocks == is_of_blocks]
        if wanted := _wanted(listing, some, before_at, least_rows):
            for files in workers.run(store, _write, wanted):
                with store.change() as change:
                    change.add(files)
            listing = _Listing(store.snapshot(), ALWAYS)
    if _unused(listing, summaries):
        with store.change() as change:
            change.remove(_unused(_Listing(change.snapshot, ALWAYS), summaries))


class _Listing:
    """The days and blocks that a span reaches into, and that have something to sum.

    Summaries that are made from the same files under the same settings are hashed once.
    """

    def __init__(self, snapshot: Snapshot, span: Span) -> None:
        self.snapshot, self._days = snapshot, span.widen(DAY) if span.seconds else Span(0, 0)
        self._hashed: dict[tuple[object, ...], list[_Period]] = {}
        self._listed: dict[str, list[_Period]] = {}

    def of(self, summary: Summary) -> list[_Period]:
        """By cluster and time."""
        if summary.name not in self._listed:
            settings = json.dumps([summary.version, summary.values], sort_keys=True)
            key = (settings, summary.reads, summary.is_of_blocks, *(p.name for p in summary.parts))
            if key not in self._hashed:
                self._hashed[key] = list(self._hash(summary))
            files = self.snapshot.files(summary.table_name, self._days)
            stored = {(file.cluster, file.from_at, file.inputs): file for file in files}
            self._listed[summary.name] = [
                _Period(cluster, span, read, inputs, stored.get((cluster, span.from_at, inputs)))
                for cluster, span, read, inputs, _ in self._hashed[key]
            ]
        return self._listed[summary.name]

    def _hash(self, summary: Summary) -> Iterator[_Period]:
        """A block is left out while one of its parts is not stored."""
        period_of = cache(block_of) if summary.is_of_blocks else day_span
        read: dict[tuple[str, Span], list[File]] = {}
        for table_name in summary.reads:
            for file in self.snapshot.files(table_name, self._days):
                read.setdefault((file.cluster, period_of(file.day_at)), []).append(file)
        lacking = set()
        for day in (day for part in summary.parts for day in self.of(part)):
            period = (day.cluster, period_of(day.span.from_at))
            if day.stored:
                read.setdefault(period, []).append(day.stored)
            else:
                lacking.add(period)
        for period in sorted(read.keys() - lacking):
            digests = sorted(file.sha256 for file in read[period])
            described = json.dumps([summary.version, summary.values, digests], sort_keys=True)
            inputs = hashlib.sha256(described.encode()).hexdigest()[:32]
            yield _Period(*period, read[period], inputs, None)


def _wanted(
    listing: _Listing, summaries: Sequence[Summary], before_at: int, least_rows: int
) -> list[tuple[list[Summary], _Period]]:
    """What is yet to be stored, with the summaries that one function gives together."""
    wanted: dict[tuple[object, ...], tuple[list[Summary], _Period]] = {}
    for summary in summaries:
        for period in listing.of(summary):
            is_due = period.stored is None and period.span.to_at <= before_at
            if is_due and period.row_count >= least_rows and _is_finished(listing.snapshot, period):
                key = (summary.compute, period.cluster, period.span, period.inputs)
                wanted.setdefault(key, ([], period))[0].append(summary)
    return list(wanted.values())


def _is_finished(snapshot: Snapshot, period: _Period) -> bool:
    """Whether collections or imports have gone on to its end."""
    cluster, end_at = period.cluster, period.span.to_at
    return any(c.cluster == cluster and c.to_at >= end_at for c in snapshot.coverage) or bool(
        snapshot.files("holdings", Span(end_at, ALWAYS.to_at), cluster)
    )


def _write(workspace: Workspace, alike: Sequence[Summary], period: _Period) -> list[File]:
    cluster, span, files, inputs, _ = period
    tables = _computed(alike, Piece(workspace, [span], files, alike[0].values, None))
    written = []
    for summary, rows in zip(alike, tables, strict=True):
        groups = rows.combine_chunks().to_reader(summary.group_rows)
        written.append(workspace.lake.write(summary.table_name, cluster, span, groups, inputs))
    return written


def _computed(alike: Sequence[Summary], piece: Piece) -> list[pa.Table]:
    made = alike[0].compute(piece)
    return [conform(made[s.name] if isinstance(made, Mapping) else made, s.schema) for s in alike]


def _unused(listing: _Listing, summaries: Sequence[Summary]) -> list[File]:
    used = {period.stored for summary in summaries for period in listing.of(summary)}
    return [file for file in listing.snapshot.all_files if file.is_summary and file not in used]


def _grouped(parts: list[_Part]) -> Iterator[list[_Part]]:
    for _, of_cluster in groupby(parts, lambda part: part[0].cluster):
        yield from in_groups(of_cluster, lambda part: part[0].row_count, _ROWS_AT_ONCE)
