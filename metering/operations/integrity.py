"""Checks the lake against the catalog, and says how to mend what differs."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from gpuledger.core.times import hull
from gpuledger.metering.model import facts, mart_schemas
from gpuledger.metering.store.lake import File, by_path, digest, one_per_path
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.metering.store.store import Store

_RESTORE = "`gpuledger restore --damaged BACKUP`"


class Damage(NamedTuple):
    entries: list[File]
    """Those that are stored in the damaged file, in time order."""
    cause: str
    """missing or changed."""
    is_pruned: bool
    """True if any of their days is."""

    @property
    def file(self) -> File:
        return self.entries[0]

    @property
    def is_droppable(self) -> bool:
        return self.file.table_name in facts.SCHEMAS and not self.is_pruned

    @property
    def is_derived(self) -> bool:
        is_mart = self.file.table_name in mart_schemas.SCHEMAS
        return self.file.is_summary or (is_mart and not self.is_pruned)

    def __str__(self) -> str:
        file = self.file
        if self.is_derived:
            mend = "It is derived from the facts: run `gpuledger rebuild`."
        elif self.is_droppable:
            span = hull([entry.span for entry in self.entries])
            mend = (
                f"It holds facts of cluster {file.cluster} from {span}. Run {_RESTORE}. "
                "Without a backup, run `gpuledger rebuild --drop-damaged`, then collect or "
                "import that span again."
            )
        else:
            mend = f"Nothing else in the store can replace it: run {_RESTORE}."
        state = "is missing" if self.cause == "missing" else "is not what was written"
        return f"{file.path} {state}. {mend}"


def damaged_files(store: Store, snapshot: Snapshot) -> list[Damage]:
    stored = one_per_path(snapshot.all_files)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda file: _cause(store, file), stored)
        causes = {file.path: cause for file, cause in zip(stored, found, strict=True) if cause}
    # A server may have replaced a file, and deleted it, while the others were being read.
    live = set(store.snapshot().all_files)
    damaged = sorted(file for file in snapshot.all_files if file.path in causes and file in live)
    return [
        Damage(entries, causes[path], entries[0].day_at < snapshot.pruned_before_at)
        for path, entries in by_path(damaged).items()
    ]


def catalog_problems(store: Store) -> list[str]:
    """PostgreSQL checks its own pages as it reads them."""
    if not store.catalog.is_sqlite:
        return []
    with store.catalog.read() as connection:
        faults = connection.exec_driver_sql("pragma integrity_check(5)").scalars().all()
    return [
        f"The catalog is damaged: {' '.join(fault.split())}. Restore a backup elsewhere."
        for fault in faults
        if fault != "ok"
    ]


def _cause(store: Store, file: File) -> str | None:
    cause = store.lake.damage(file)
    cached = store.lake.folder / file.path
    # Queries read the cached copy of a file in S3, and fetch it again if there is none.
    if store.settings.s3 and cached.exists() and digest(cached) != file.stored_sha256:
        cached.unlink(missing_ok=True)
    return cause
