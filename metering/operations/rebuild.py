"""Builds every mart anew, after giving up damaged facts if the operator says so."""

from bisect import bisect_left
from dataclasses import replace
from itertools import starmap

import pyarrow as pa

from gpuledger.core.errors import Refusal
from gpuledger.core.times import ALWAYS, Span, subtract
from gpuledger.metering.marts import freshness
from gpuledger.metering.model import facts
from gpuledger.metering.model.partitions import by_day, conform_stored, integers
from gpuledger.metering.operations.integrity import damaged_files
from gpuledger.metering.settings import MeteringSettings
from gpuledger.metering.store.change import Change
from gpuledger.metering.store.lake import File
from gpuledger.metering.store.shared_files import DayRows
from gpuledger.metering.store.store import Store


def rebuild(store: Store, settings: MeteringSettings, drop_damaged: bool) -> list[File]:
    """Returns the entries of facts that were dropped."""
    with store.change() as change:
        # A changed file may still parse, and marts built from it would look sound.
        lost = [damage for damage in damaged_files(store, change.snapshot) if damage.is_droppable]
        if lost and not drop_damaged:
            raise Refusal("\n".join(["Marts cannot be built from damaged facts.", *map(str, lost)]))
        dropped = [file for damage in lost for file in damage.entries]
        change.remove([*dropped, *(file for file in change.snapshot.all_files if file.is_summary)])
        for file in dropped:
            _uncover(change, settings, file)
        held = [file for file in dropped if file.table_name == "allocations"]
        for cluster in {file.cluster for file in held}:
            _refill(store, change, cluster, [f.day_at for f in held if f.cluster == cluster])
        freshness.refresh(store, change, settings, force=True)
    return dropped


def _uncover(change: Change, settings: MeteringSettings, file: File) -> None:
    """Make the span a gap again, so that it blocks a close and the next collection fills it."""
    is_telemetry = file.table_name in ("samples", "readings")
    spared = {s.key for s in settings.sources if is_telemetry and not s.gives_telemetry}
    horizon_at = change.snapshot.horizon_at(file.cluster)
    # The very first second stays covered: it marks where billing starts.
    lost = file.span.clip(Span(horizon_at + 1, ALWAYS.to_at))
    coverage = []
    for covered in change.snapshot.coverage:
        is_hit = covered.cluster == file.cluster and covered.source not in spared
        kept = subtract(covered.span, [lost] if is_hit else [])
        coverage += [covered._replace(from_at=from_at, to_at=to_at) for from_at, to_at in kept]
    change.snapshot = replace(change.snapshot, coverage=tuple(coverage))


def _refill(store: Store, change: Change, cluster: str, days: list[int]) -> None:
    """Copy into the lost days what ran into them or out of them.

    Ingest takes those allocations for known, so reading them again would not put them back.
    """
    others = change.snapshot.files("allocations", ALWAYS, cluster)
    places = {bisect_left(others, day_at, key=lambda file: file.from_at) for day_at in days}
    neighbours = sorted({file for n in places for file in others[max(n - 1, 0) : n + 1]})
    if not neighbours:
        return
    incoming = pa.concat_tables(
        conform_stored(store.lake.read(f), facts.ALLOCATIONS) for f in neighbours
    )
    with store.session() as session:
        merged = session.stream(
            "int_allocation_files",
            incoming=incoming,
            allocations=store.parquet("allocations", others),
            replaced_allocations=store.parquet("allocations", []),
            days=integers(day_at=days),
            corrects=False,
            horizon_at=change.snapshot.horizon_at(cluster),
        )
        refilled = starmap(DayRows, by_day(merged, facts.SCHEMAS["allocations"]))
        change.write_days("allocations", cluster, refilled)
