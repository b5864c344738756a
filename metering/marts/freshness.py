"""Keeps the marts true to the facts, rebuilding only the days whose inputs changed."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import attrgetter
from weakref import WeakKeyDictionary

from gpuledger.core.times import DAY, Span, hull
from gpuledger.metering.marts import eras, upgrades
from gpuledger.metering.marts.building import Day, Options, build
from gpuledger.metering.marts.measuring import LastBuild
from gpuledger.metering.model import facts, mart_schemas
from gpuledger.metering.model.partitions import day_span, in_groups
from gpuledger.metering.model.rules import conditions_of, label_keys_of
from gpuledger.metering.settings import MeteringSettings
from gpuledger.metering.store import shared_files, workers
from gpuledger.metering.store.change import Change
from gpuledger.metering.store.lake import File
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.metering.store.store import Store

log = logging.getLogger(__name__)

# Raise this when a model that builds marts changes its result; stores then rebuild by themselves.
MODELS_VERSION = 3
_ROWS_PER_BUILD, _DAYS_PER_BUILD = 300_000, 1000
# Fewer samples than this are measured again more quickly than a last build is compared.
_LEAST_KEPT_SAMPLES = 100_000

_checked: WeakKeyDictionary[Store, tuple[Snapshot, MeteringSettings]] = WeakKeyDictionary()


def current(store: Store, settings: MeteringSettings) -> Snapshot:
    """A snapshot whose marts suit the settings. Rebuilds them first if the settings need it."""
    snapshot = store.snapshot()
    last = _checked.get(store)
    if last is None or last[0] is not snapshot or last[1] is not settings:
        if any(_stale(snapshot, settings, force=False)):
            with store.change() as change:
                refresh(store, change, settings)
            snapshot = store.snapshot()
            if notice := eras.held_back(snapshot, settings):
                log.warning("%s %s", *notice)
        _checked[store] = (snapshot, settings)
    return snapshot


def refresh(store: Store, change: Change, settings: MeteringSettings, force: bool = False) -> None:
    options = options_for(change.snapshot, settings)
    stale = list(_stale(change.snapshot, settings, force))
    if not stale:
        return
    before = change.snapshot
    if not force:
        stale = _with_last_builds(stale, change.base, settings)
    change.set_property("models_version", str(MODELS_VERSION))
    change.set_property("mart_labels", json.dumps([options.label_keys, options.meters_nodes]))
    change.remove(
        file
        for day in stale
        for table_name in mart_schemas.SCHEMAS
        for file in change.snapshot.files(table_name, day_span(day.day_at), day.cluster)
    )
    built = [day for day in stale if day.files]
    # A cluster spreads the days over its workers, unless they are small enough to share files.
    small = sum(_row_count(day) <= shared_files.MOST_DAY_ROWS for day in built)
    is_spread = settings.store.dask_scheduler and small < shared_files.LEAST_DAYS
    groups = list(_grouped(built, 1 if is_spread else _DAYS_PER_BUILD))
    for files in workers.run(store, build, [(options, days) for days in groups]):
        change.add(files)
    if (old_version := _built_by(before)) < MODELS_VERSION:
        upgrades.record(store, change, settings, before, old_version)


def upgrade(store: Store, change: Change, settings: MeteringSettings) -> None:
    """Rebuild marts that older models built. Call it before changing any fact.

    What the upgrade changed can then be told from what the new facts did.
    """
    if _built_by(change.snapshot) < MODELS_VERSION:
        refresh(store, change, settings)


def carry_over(store: Store, change: Change, settings: MeteringSettings) -> None:
    """Keep marts that were fresh until their facts were moved, unchanged, into other files."""
    for day in list(_stale(change.snapshot, settings, force=False)):
        for table_name in mart_schemas.SCHEMAS:
            for file in change.snapshot.files(table_name, day_span(day.day_at), day.cluster):
                rows = store.lake.read(file)
                change.add([store.lake.write(table_name, day.cluster, file.span, rows, day.inputs)])
                change.remove([file])


def options_for(snapshot: Snapshot, settings: MeteringSettings) -> Options:
    # Labels are only ever added: a closed month may be rated again under rules since removed.
    keys, meters_nodes = json.loads(snapshot.properties.get("mart_labels", "[[], false]"))
    matches = settings.matches()
    keys += [key for match in matches for key in conditions_of(match) if ":" in key]
    keys += [key for dimension in settings.dimensions for key in label_keys_of(dimension)]
    return Options(
        label_keys=tuple(sorted(set(keys))),
        meters_nodes=meters_nodes or any(match.dedicated for match in matches),
        idle_below_permille=int(settings.idle_below_percent * 10),
        user_places=settings.users.places,
    )


def _built_by(snapshot: Snapshot) -> int:
    return int(snapshot.properties.get("models_version", 1))


def _with_last_builds(days: list[Day], base: Snapshot, settings: MeteringSettings) -> list[Day]:
    """Give each day the marts that it had before this change, if those were fresh then."""
    fresh = {(day.cluster, day.day_at): day for day, is_fresh in _days(base, settings) if is_fresh}
    return [
        day._replace(last_build=_last_build(base, old, day))
        if (old := fresh.get((day.cluster, day.day_at)))
        else day
        for day in days
    ]


def _last_build(base: Snapshot, old: Day, new: Day) -> LastBuild | None:
    def samples(day: Day) -> dict[tuple[Span, str], int]:
        return {(f.span, f.sha256): f.row_count for f in day.files if f.table_name == "samples"}

    now = samples(new)
    changed = [span for span, _ in samples(old).keys() ^ now.keys()]
    resampled = hull(changed) if changed else Span(0, 0)
    kept = sum(rows for (span, _), rows in now.items() if not span.clip(resampled).seconds)
    if kept < _LEAST_KEPT_SAMPLES:
        return None
    read = ("holdings", "activity", "readings")
    files = [file for name in read for file in base.files(name, day_span(old.day_at), old.cluster)]
    return LastBuild(old.day_at, files, resampled)


def _stale(snapshot: Snapshot, settings: MeteringSettings, force: bool) -> Iterator[Day]:
    return (day for day, is_fresh in _days(snapshot, settings) if force or not is_fresh)


def _days(snapshot: Snapshot, settings: MeteringSettings) -> Iterator[tuple[Day, bool]]:
    """Each day that can be built, and whether its marts are fresh."""
    options, entries = options_for(snapshot, settings), eras.in_force(snapshot, settings)
    by_cluster: dict[str, dict[int, list[File]]] = defaultdict(lambda: defaultdict(list))
    for table_name in facts.SCHEMAS:
        for file in snapshot.files(table_name):
            by_cluster[file.cluster][file.day_at].append(file)
    built: dict[tuple[str, int], list[str]] = defaultdict(list)
    for table_name in mart_schemas.SCHEMAS:
        for file in snapshot.files(table_name):
            built[file.cluster, file.day_at].append(file.inputs)
            by_cluster[file.cluster].setdefault(file.day_at, [])
    for cluster, by_day in sorted(by_cluster.items()):
        horizon_at = snapshot.horizon_at(cluster)
        for day_at, neighbours in _neighbours(snapshot.files("states", cluster=cluster)):
            by_day[day_at] += neighbours
        for day_at, files in sorted(by_day.items()):
            day_eras = eras.eras_of(entries, cluster, day_at)
            inputs = _digest(options, max(horizon_at, day_at), files, day_eras)
            is_fresh = built[cluster, day_at] == [inputs] * len(mart_schemas.SCHEMAS)
            if day_at >= snapshot.pruned_before_at:
                yield Day(cluster, day_at, horizon_at, tuple(files), day_eras, inputs), is_fresh


def _digest(options: Options, clipped_at: int, files: list[File], day_eras: list[eras.Era]) -> str:
    """What a day's marts are built from. Stores keep it, so another form would rebuild them."""
    hashes = [file.sha256 for file in files]
    described = json.dumps([MODELS_VERSION, options, clipped_at, hashes, day_eras])
    return hashlib.sha256(described.encode()).hexdigest()[:32]


def _neighbours(states: list[File]) -> Iterator[tuple[int, list[File]]]:
    """For each day that an outage reaches into, the states seen on its far sides."""
    for before, after in pairwise(states):
        if before.to_at < after.from_at:
            for day_at in range(before.to_at // DAY * DAY, after.from_at, DAY):
                yield day_at, [file for file in (before, after) if file.day_at != day_at]


def _row_count(day: Day) -> int:
    return sum(file.row_count for file in day.files)


def _grouped(days: list[Day], most_days: int) -> Iterator[list[Day]]:
    least_rows = _ROWS_PER_BUILD // most_days
    for _, of_cluster in groupby(days, attrgetter("cluster")):
        yield from in_groups(
            of_cluster, lambda day: max(_row_count(day), least_rows), _ROWS_PER_BUILD
        )
