"""One writer's pending work, which a single catalog transaction makes real."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import attrgetter

import pyarrow as pa
import sqlalchemy as sa

from gpuledger.core.errors import StoreFault
from gpuledger.core.times import Span, union, without
from gpuledger.metering.store import tables
from gpuledger.metering.store.lake import File, Lake
from gpuledger.metering.store.shared_files import DayRows, write_days
from gpuledger.metering.store.snapshot import Coverage, Snapshot

_key = attrgetter("path", "from_at")


class Change:
    def __init__(self, lake: Lake, base: Snapshot) -> None:
        self.base = base
        self.snapshot = base
        """The store as it will be."""
        self.written: list[File] = []
        self._lake = lake
        self._actions: list[Callable[[sa.Connection], object]] = []

    def write(
        self, table_name: str, cluster: str, span: Span, rows: pa.Table | pa.RecordBatchReader
    ) -> File:
        file = self._lake.write(table_name, cluster, span, rows)
        self.add([file])
        return file

    def write_days(self, table_name: str, cluster: str, days: Iterable[DayRows]) -> None:
        """Write whole days, given in time order. Many small ones share a file."""
        files = []
        try:
            for file in write_days(self._lake, table_name, cluster, days):
                files.append(file)
        finally:
            self.add(files)  # Even after a failure, so that they are deleted.

    def add(self, files: Sequence[File]) -> None:
        """List files that are already in the lake."""
        self.written += files
        self.snapshot = replace(self.snapshot, all_files=(*self.snapshot.all_files, *files))

    def remove(self, files: Iterable[File]) -> None:
        if gone := set(map(_key, files)):
            kept = tuple(file for file in self.snapshot.all_files if _key(file) not in gone)
            self.snapshot = replace(self.snapshot, all_files=kept)

    def relabel(self, files: Sequence[File], cluster: str) -> None:
        """List the same files under another cluster."""
        self.remove(files)
        moved = (file._replace(cluster=cluster) for file in files)
        self.snapshot = replace(self.snapshot, all_files=(*self.snapshot.all_files, *moved))

    def set_property(self, key: str, value: str) -> None:
        self.snapshot = replace(self.snapshot, properties={**self.snapshot.properties, key: value})

    def cover(
        self, source: str, cluster: str, collected: Iterable[Span], empty: Iterable[Span]
    ) -> None:
        """Record what a source was asked for. An empty reply never replaces data."""
        mine = [c for c in self.snapshot.coverage if (c.source, c.cluster) == (source, cluster)]
        full = union([*collected, *(c.span for c in mine if c.has_data)])
        asked = union([*empty, *(c.span for c in mine if not c.has_data)])
        coverage = [c for c in self.snapshot.coverage if (c.source, c.cluster) != (source, cluster)]
        coverage += [Coverage(source, cluster, True, *span) for span in full]
        coverage += [Coverage(source, cluster, False, *gap) for gap in without(asked, full)]
        self.snapshot = replace(self.snapshot, coverage=tuple(coverage))

    def on_commit(self, action: Callable[[sa.Connection], object]) -> None:
        """Run catalog statements in the same transaction as the files."""
        self._actions.append(action)

    @property
    def is_empty(self) -> bool:
        return self.snapshot == self.base and not self._actions

    def commit(self, connection: sa.Connection, now_at: int) -> None:
        self._claim_generation(connection)
        self._commit_files(connection, now_at)
        self._commit_coverage(connection)
        for key, value in self.snapshot.properties.items() - self.base.properties.items():
            connection.execute(tables.properties.delete().where(tables.properties.c.key == key))
            connection.execute(tables.properties.insert().values(key=key, value=value))
        for action in self._actions:
            action(connection)

    def _commit_files(self, connection: sa.Connection, now_at: int) -> None:
        before = {_key(file): file for file in self.base.all_files}
        after = {_key(file): file for file in self.snapshot.all_files}
        update = tables.files.update().where(
            tables.files.c.path == sa.bindparam("its_path"),
            tables.files.c.from_at == sa.bindparam("its_from_at"),
        )

        def named(file: File) -> dict[str, object]:
            return {"its_path": file.path, "its_from_at": file.from_at}

        if moved := [file for key, file in after.items() if before.get(key, file) != file]:
            connection.execute(update, [named(file) | {"cluster": file.cluster} for file in moved])
        if added := [file for key, file in after.items() if key not in before]:
            connection.execute(tables.files.insert(), [file._asdict() for file in added])
        if removed := [file for key, file in before.items() if key not in after]:
            connection.execute(update.values(retired_at=now_at), list(map(named, removed)))

    def _commit_coverage(self, connection: sa.Connection) -> None:
        """A source that is listed from cron adds a span at each run, so the rest are left alone."""
        if self.snapshot.coverage is self.base.coverage:
            return
        before, after = set(self.base.coverage), set(self.snapshot.coverage)
        if gone := before - after:
            is_it = (column == sa.bindparam(column.name) for column in tables.spans.c)
            connection.execute(tables.spans.delete().where(*is_it), [c._asdict() for c in gone])
        if added := after - before:
            connection.execute(tables.spans.insert(), [c._asdict() for c in added])

    def _claim_generation(self, connection: sa.Connection) -> None:
        # A PostgreSQL lock is lost with its connection, unnoticed. This catches the overtaken.
        generation = self.base.generation
        claim = tables.properties.update().where(
            tables.properties.c.key == "generation", tables.properties.c.value == str(generation)
        )
        if connection.execute(claim.values(value=str(generation + 1))).rowcount != 1:
            raise StoreFault("Another process wrote first, so nothing was changed. Run it again.")
