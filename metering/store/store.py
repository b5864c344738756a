"""The store: a lake, its catalog, and DuckDB to query them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from gpuledger.core import times
from gpuledger.core.errors import StoreFault
from gpuledger.core.fields import reveal
from gpuledger.metering.store import orphans, snapshot, tables
from gpuledger.metering.store.catalog import Catalog
from gpuledger.metering.store.change import Change
from gpuledger.metering.store.lake import File
from gpuledger.metering.store.settings import StoreSettings
from gpuledger.metering.store.workspace import Workspace

# A reader that took its file list before a commit has this long to finish.
RETIRED_GRACE_SECONDS = 900


class Store(Workspace):
    def __init__(self, data_dir: Path, settings: StoreSettings) -> None:
        try:
            data_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreFault(
                f"Cannot use {data_dir} as data_dir: {error.strerror}. Name a writable folder."
            ) from error
        super().__init__(data_dir, settings)
        url = reveal(settings.catalog_url) if settings.catalog_url else None
        self.catalog = Catalog(data_dir, url)
        self._known: snapshot.Snapshot | None = None

    def snapshot(self) -> snapshot.Snapshot:
        with self.catalog.read() as connection:
            self._known = latest = snapshot.load(connection, self._known)
        return latest

    @contextmanager
    def change(self) -> Iterator[Change]:
        """Be the only writer; commit on leaving, or leave no trace. Not reentrant."""
        with self.catalog.lock("write"):
            if orphans.HAS_MET_LAKE not in (base := self.snapshot()).properties:
                orphans.meet(self.catalog, self.lake)
                base = self.snapshot()
            change = Change(self.lake, base)
            try:
                yield change
            except BaseException:
                self._discard(change.written, base.all_files)
                raise
            # A commit that fails may still have landed, so its files are left for the sweep.
            if not change.is_empty:
                with self.catalog.transaction() as connection:
                    change.commit(connection, times.now())
            self._discard(change.written, change.snapshot.all_files)
            with suppress(OSError, StoreFault):
                self.delete_retired(times.now() - RETIRED_GRACE_SECONDS)

    def delete_retired(self, before_at: int) -> None:
        """Forget the entries that were retired before an instant, and delete unneeded files."""
        files = tables.files
        expired = files.c.retired_at < before_at
        needed = sa.select(files.c.path).where(files.c.retired_at.is_(None) | ~expired)
        with self.catalog.read() as connection:
            paths = set(connection.scalars(sa.select(files.c.path).where(expired).distinct()))
            if not paths:
                return
            paths -= set(connection.scalars(needed.where(files.c.shared_sha256 != "").distinct()))
        self.lake.each(self.lake.delete, sorted(paths))
        with self.catalog.transaction() as connection:
            connection.execute(files.delete().where(expired))

    def close(self) -> None:
        self.catalog.close()

    def _discard(self, written: Iterable[File], kept: Iterable[File]) -> None:
        for path in {file.path for file in written} - {file.path for file in kept}:
            with suppress(OSError, StoreFault):
                self.lake.delete(path)
