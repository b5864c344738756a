"""Merges a batch into the stored facts. Merging only adds: any order or repeat agrees."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, starmap

import pyarrow as pa
import pyarrow.compute as pc

from gpuledger.core.errors import Refusal
from gpuledger.core.spelled_times import FIRST_AT
from gpuledger.core.times import ALWAYS, DAY, FIRST_YEAR, HOUR, SLOT, Span, iso, subtract
from gpuledger.metering.collect import pruned_days
from gpuledger.metering.collect.down_nodes import write_states
from gpuledger.metering.marts import freshness
from gpuledger.metering.model import facts
from gpuledger.metering.model.facts import Batch
from gpuledger.metering.model.partitions import (
    by_day,
    conform_stored,
    day_span,
    in_groups,
    integers,
)
from gpuledger.metering.settings import MeteringSettings
from gpuledger.metering.store.change import Change
from gpuledger.metering.store.lake import File
from gpuledger.metering.store.renames import present_name
from gpuledger.metering.store.shared_files import DayRows
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.metering.store.store import Store
from gpuledger.sql.session import Session

log = logging.getLogger(__name__)

_ROWS_PER_REWRITE = 150_000


def ingest(
    store: Store,
    settings: MeteringSettings,
    *batches: Batch,
    guard: Callable[[Change], None] = lambda change: None,
) -> None:
    """Commit the batches, and the marts they change, in one transaction. `guard` may refuse it."""
    with store.change() as change:
        freshness.upgrade(store, change, settings)
        for _, alike in groupby(batches, lambda one: (one.cluster, one.source, one.corrects)):
            merge(store, change, _combined(list(alike)))
        freshness.refresh(store, change, settings)
        guard(change)


def merge(store: Store, change: Change, batch: Batch, is_stored: bool = False) -> None:
    """`is_stored` says that the rows come from the store itself, and were admitted before."""
    if not is_stored:
        batch = _admitted(change.snapshot, batch)
        if batch.source is None:
            pruned_days.refuse_changes(store, change.snapshot, batch)
    old_horizon_at = change.snapshot.horizon_at(batch.cluster)
    if batch.source is not None:
        _cover(change, batch.source, batch)
    _merge_allocations(store, change, batch, old_horizon_at, is_stored)
    if batch.states:
        _merge_states(store, change, batch.cluster, batch.states)
    for table_name, rows in (("samples", batch.samples), ("readings", batch.readings)):
        if not rows:
            continue
        kept = Span(change.snapshot.pruned_before_at, ALWAYS.to_at)
        extent = _extent(rows, "period_at", "period_at", SLOT).clip(kept)
        for span in _file_spans(extent, change.snapshot.files(table_name, extent, batch.cluster)):
            at = pc.field("period_at")
            if within := rows.filter((at >= span.from_at) & (at < span.to_at)):
                _merge_slots(store, change, table_name, batch.cluster, span, within)


def _file_spans(extent: Span, stored: Sequence[File]) -> Iterator[Span]:
    """Whole hours of one day each. A run that reads a file's end again keeps its last hour apart.

    Otherwise that file would grow with each run, until every run rewrote and measured a whole day.
    """
    for day in extent.cut(DAY):
        span = day.widen(HOUR)
        last_at = span.to_at - HOUR
        ends = [f.to_at for f in stored if f.from_at < last_at and f.to_at > span.from_at]
        if span.from_at < last_at and ends and max(ends) <= last_at:
            yield from (Span(span.from_at, last_at), Span(last_at, span.to_at))
        else:
            yield span


def _merge_slots(
    store: Store, change: Change, table_name: str, cluster: str, span: Span, rows: pa.Table
) -> None:
    """Replace the files that reach into a span of one day with one that also holds `rows`.

    Files of a table therefore never overlap, and readers have no duplicates to remove.
    """
    replaced = change.snapshot.files(table_name, span, cluster)
    edges = [*span, *(edge for file in replaced for edge in file.span)]
    whole = Span(min(edges), max(edges))
    change.add([write_slots(store, table_name, cluster, whole, replaced, rows)])
    change.remove(replaced)


def write_slots(
    store: Store, table_name: str, cluster: str, span: Span, files: Sequence[File], rows: pa.Table
) -> File:
    """Write the samples or readings of `files` and `rows` as one file, which is not yet listed."""
    stored = store.parquet(table_name, files)
    with store.session() as session:
        if table_name == "samples":
            merged = session.stream("int_sample_files", samples=stored, incoming=rows)
        else:
            merged = session.stream("int_reading_files", readings=stored, incoming=rows)
        return store.lake.write(table_name, cluster, span, merged.cast(stored.schema))


def _admitted(snapshot: Snapshot, batch: Batch) -> Batch:
    """The batch without rows that cannot be right. Refuses one that could not be stored."""
    if (name := present_name(snapshot, batch.cluster)) != batch.cluster:
        raise Refusal(f"The cluster {batch.cluster} was renamed. Call it {name} from now on.")
    pruned = Span(0, snapshot.pruned_before_at)
    known = [c.span for c in snapshot.coverage if c[:3] == (batch.source, batch.cluster, True)]
    if late := [new for span in batch.collected for new in subtract(span.clip(pruned), known)]:
        raise Refusal(
            f"{late[0]} cannot be stored, because facts before {iso(pruned.to_at)} are pruned "
            f"(store.keep_facts_days). Collect with --from {iso(pruned.to_at)}. To look at the "
            "earlier time, collect it into another data_dir."
        )
    kept = Span(pruned.to_at, ALWAYS.to_at)
    batch = replace(batch, telemetry_only=[span.clip(kept) for span in batch.telemetry_only])
    if not (rows := batch.allocations):
        return batch
    # A start of 0 means unknown. Stored as 1970, it would get a file for every day since.
    is_early = pc.less(rows["started_at"], FIRST_AT)
    if early := rows.filter(is_early):
        log.warning(
            "%s: left out %d workload(s) that start before %d, like %s. Correct their records.",
            *(batch.source or batch.cluster, len(early), FIRST_YEAR, early["name"][0]),
        )
        return replace(batch, allocations=rows.filter(pc.invert(is_early)))
    return batch


def _cover(change: Change, source: str, batch: Batch) -> None:
    collected, empty = [*batch.collected], [*batch.empty]
    had_lifecycles = f"has_lifecycles:{source}"
    if collected:
        change.set_property(had_lifecycles, "true")
    if batch.allocations and pc.any(pc.equal(batch.allocations["kind"], "claim")).as_py():
        change.set_property(f"has_claims:{source}", "true")
    # Pods can come and go unseen while kube-state-metrics is down, however well DCGM is scraped.
    (empty if had_lifecycles in change.snapshot.properties else collected).extend(
        batch.telemetry_only
    )
    change.cover(source, batch.cluster, collected, empty)


def _merge_states(store: Store, change: Change, cluster: str, rows: pa.Table) -> None:
    span = _extent(rows, "from_at", "to_at").widen(DAY)
    replaced = change.snapshot.files("states", span, cluster)
    with store.session() as session:
        stored = store.parquet("states", replaced)
        merged = session.stream("int_state_files", states=stored, incoming=rows)
        days = dict(by_day(merged, facts.STATES))
    if kept := {at: day for at, day in days.items() if at >= change.snapshot.pruned_before_at}:
        write_states(store, change, cluster, kept)


def _merge_allocations(
    store: Store, change: Change, batch: Batch, old_horizon_at: int, is_stored: bool
) -> None:
    cluster, snapshot = batch.cluster, change.snapshot
    horizon_at = snapshot.horizon_at(cluster)
    pieces = [batch.allocations] if batch.allocations else []
    if horizon_at != old_horizon_at:
        # Pods that were cut at the old horizon now reach other days.
        first_days = Span(0, max(horizon_at, old_horizon_at) + 1)
        for file in snapshot.files("allocations", first_days, cluster):
            stored = conform_stored(store.lake.read(file), facts.ALLOCATIONS)
            pieces.append(stored.filter(pc.not_equal(stored["kind"], "job")))
    if not any(pieces):
        return
    incoming = pa.concat_tables(pieces, promote_options="permissive")
    inputs: dict[str, object] = {
        "incoming": incoming,
        "allocations": store.parquet("allocations", _where_stored(store, change, batch, incoming)),
        "corrects": batch.corrects,
        "horizon_at": horizon_at,
    }

    def stored_rows(day_at: int) -> int:
        return sum(f.row_count for f in snapshot.files("allocations", day_span(day_at), cluster))

    def rewrite(session: Session, days: list[int]) -> None:
        on_days = [file for day in days for file in snapshot.files("allocations", day_span(day))]
        replaced = [file for file in on_days if file.cluster == cluster]
        given = inputs | {"replaced_allocations": store.parquet("allocations", replaced)}
        if not is_stored and (others := [file for file in on_days if file.cluster != cluster]):
            elsewhere = store.parquet("allocations", others, with_cluster=True)
            for pod in session.rows("int_pods_elsewhere", **given, other_allocations=elsewhere):
                raise _stored_elsewhere(cluster, pod)
        merged = session.stream("int_allocation_files", **given, days=integers(day_at=days))
        written = starmap(DayRows, by_day(merged, facts.SCHEMAS["allocations"]))
        change.write_days("allocations", cluster, written)
        change.remove(replaced)

    with store.session() as session:
        changed = session.rows("int_changed_days", **inputs, old_horizon_at=old_horizon_at)
        days = [row["day_at"] for row in changed if row["day_at"] >= snapshot.pruned_before_at]
        # The stored rows of the days that are rewritten together must fit in memory to be sorted.
        groups = in_groups(days, stored_rows, _ROWS_PER_REWRITE)
        if first := next(groups, None):
            rewrite(session, first)
    for some in groups:
        with store.session() as session:
            rewrite(session, some)


def _stored_elsewhere(cluster: str, pod: dict[str, str]) -> Refusal:
    return Refusal(
        f"The pod {pod['namespace']}/{pod['name']} of {cluster} is already stored under "
        f"{pod['cluster']}, and would be billed twice. If that is this cluster's old name, run "
        f"`gpuledger cluster rename {pod['cluster']} {cluster}`. If two sources read one cluster, "
        "give them the same `cluster`. If one server holds several, give each a `selector`."
    )


def _where_stored(store: Store, change: Change, batch: Batch, incoming: pa.Table) -> Sequence[File]:
    """The files that hold the newest version of every incoming allocation that is known."""
    everywhere = change.snapshot.files("allocations", ALWAYS, batch.cluster)
    if batch.source is None:
        return everywhere  # A correction may move a job anywhere.
    last_at = pc.min(pc.max_element_wise(incoming["started_at"], incoming["seen_at"])).as_py()
    recent = [file for file in everywhere if file.to_at > last_at - DAY]
    if len(recent) == len(everywhere):
        return everywhere
    with store.session() as session:
        stored = store.parquet("allocations", recent)
        (unknown,) = session.rows("int_earliest_unknown", incoming=incoming, allocations=stored)
    if (started_at := unknown["started_at"]) is None:
        return recent
    return [file for file in everywhere if file.to_at > min(started_at, last_at - DAY)]


def _combined(batches: list[Batch]) -> Batch:
    def rows(name: str) -> pa.Table | None:
        tables = [table for batch in batches if (table := getattr(batch, name))]
        return pa.concat_tables(tables) if tables else None

    return replace(
        batches[0],
        allocations=rows("allocations"),
        states=rows("states"),
        samples=rows("samples"),
        readings=rows("readings"),
        collected=[span for batch in batches for span in batch.collected],
        empty=[span for batch in batches for span in batch.empty],
        telemetry_only=[span for batch in batches for span in batch.telemetry_only],
    )


def _extent(rows: pa.Table, start: str, end: str, length: int = 0) -> Span:
    return Span(pc.min(rows[start]).as_py(), pc.max(rows[end]).as_py() + length)
