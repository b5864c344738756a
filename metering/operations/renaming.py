"""Moves all that is stored of a cluster to another name, within one change."""

from dataclasses import replace

import pyarrow as pa
import sqlalchemy as sa

from gpuledger.core.errors import Refusal
from gpuledger.core.times import ALWAYS, Span, iso
from gpuledger.metering.collect.ingest import merge
from gpuledger.metering.model import facts, mart_schemas
from gpuledger.metering.model.facts import Batch
from gpuledger.metering.model.partitions import conform_stored
from gpuledger.metering.store import tables
from gpuledger.metering.store.change import Change
from gpuledger.metering.store.lake import File
from gpuledger.metering.store.shared_files import DayRows
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.metering.store.store import Store


def stored_clusters(snapshot: Snapshot) -> set[str]:
    built = {file.cluster for file in snapshot.files("holdings")}
    return built | {covered.cluster for covered in snapshot.coverage}


def move(store: Store, change: Change, old: str, new: str) -> None:
    """If `new` is stored too, the two are taken for one cluster and what both have counts once."""
    snapshot = change.snapshot
    files = [f for f in snapshot.all_files if f.cluster == old and f.table_name != "evidence"]
    joined = []
    if any(file.cluster == new for file in snapshot.all_files):
        _require_separate_pruned_days(snapshot, old, new)
        joined = [file for file in files if file.day_at >= snapshot.pruned_before_at]
    change.remove(joined)
    _relabel(store, change, sorted(set(files) - set(joined)), new)
    _move_coverage(change, old, new)
    if joined:
        _join(store, change, joined, new)


def _require_separate_pruned_days(snapshot: Snapshot, old: str, new: str) -> None:
    pruned = Span(0, snapshot.pruned_before_at)
    days = ({f.day_at for f in snapshot.files("holdings", pruned, name)} for name in (old, new))
    if both := set.intersection(*days):
        raise Refusal(
            f"{old} and {new} both have usage on {iso(min(both))[:10]}, whose facts are pruned, so "
            f"they cannot be joined. Keep both names, and collect only {new} from now on."
        )


def _relabel(store: Store, change: Change, files: list[File], new: str) -> None:
    """Only scopes name their cluster inside the file. Holdings stay the same, byte for byte."""

    def renamed(file: File) -> DayRows:
        rows = store.lake.read(file)
        position = rows.schema.get_field_index("cluster")
        rows = rows.set_column(position, "cluster", pa.repeat(new, len(rows)))
        return DayRows(file.day_at, conform_stored(rows, mart_schemas.SCOPES), file.inputs)

    change.relabel([file for file in files if file.table_name != "scopes"], new)
    scopes = sorted((f for f in files if f.table_name == "scopes"), key=lambda f: f.from_at)
    change.write_days("scopes", new, map(renamed, scopes))
    change.remove(scopes)


def _move_coverage(change: Change, old: str, new: str) -> None:
    """A source without a `name` is known as TYPE:CLUSTER, so that changes too."""

    def renamed(source: str) -> str:
        kind, _, cluster = source.partition(":")
        return f"{kind}:{new}" if cluster == old else source

    moved = [covered for covered in change.snapshot.coverage if covered.cluster == old]
    kept = tuple(covered for covered in change.snapshot.coverage if covered.cluster != old)
    change.snapshot = replace(change.snapshot, coverage=kept)
    for source in {covered.source for covered in moved}:
        spans = [covered for covered in moved if covered.source == source]
        collected = [covered.span for covered in spans if covered.has_data]
        change.cover(renamed(source), new, collected, [covered.span for covered in spans])
        for key, value in change.base.properties.items():
            if key.endswith(f":{source}"):
                change.set_property(key.removesuffix(source) + renamed(source), value)

    def move_runs(connection: sa.Connection) -> None:
        runs = tables.source_runs
        listed = set(connection.scalars(sa.select(runs.c.source)))
        for source in listed:
            if renamed(source) not in listed:
                update = runs.update().where(runs.c.source == source)
                connection.execute(update.values(source=renamed(source)))

    change.on_commit(move_runs)


def _join(store: Store, change: Change, files: list[File], new: str) -> None:
    def rows(file: File) -> pa.Table:
        schema = facts.SCHEMAS[file.table_name]
        schema = facts.ALLOCATIONS if file.table_name == "allocations" else schema
        return conform_stored(store.lake.read(file), schema)

    # Pods of either name may now reach back further, so all of them are merged anew.
    own = change.snapshot.files("allocations", ALWAYS, new)
    change.remove(own)
    if held := [rows(file) for file in (*own, *files) if file.table_name == "allocations"]:
        merge(store, change, Batch(new, allocations=pa.concat_tables(held)), is_stored=True)
    for file in files:
        if file.table_name in facts.SCHEMAS.keys() - {"allocations"}:
            merge(store, change, Batch(new, **{file.table_name: rows(file)}), is_stored=True)
