"""A backup is a folder: a SQLite catalog, the files it lists, and a manifest written last."""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from gpuledger.core.errors import Refusal, StoreFault
from gpuledger.core.times import iso
from gpuledger.metering.operations.catalog_copy import copy_rows, filled_tables
from gpuledger.metering.operations.integrity import Damage, catalog_problems, damaged_files
from gpuledger.metering.store import snapshot
from gpuledger.metering.store.catalog import SQLITE_FILE, Catalog
from gpuledger.metering.store.lake import File, Lake, S3Lake, digest, one_per_path
from gpuledger.metering.store.store import Store

MANIFEST = "backup.json"
_PASSES = 5


class Backup(NamedTuple):
    catalog: Catalog
    lake: Lake
    files: list[File]
    """One entry for each stored file."""
    taken_at: str


def back_up(store: Store, folder: Path, now_at: int) -> list[File]:
    """Copy one committed state without holding up any writer. `folder` appears when complete."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refusal(f"{folder} already exists. A backup never overwrites: name a new folder.")
    if problems := catalog_problems(store):
        raise StoreFault(f"No backup was made. {problems[0]}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(".partial", f"{folder.name}.", folder.parent))
    try:
        files = _copy_store(store, partial)
        manifest = {"taken_at": iso(now_at), "catalog_sha256": digest(partial / SQLITE_FILE)}
        (partial / MANIFEST).write_text(json.dumps(manifest) + "\n")
        Lake(partial).publish(MANIFEST)
        partial.rename(folder)
        Lake(folder.parent).publish(folder.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return files


@contextmanager
def opened(folder: Path) -> Iterator[Backup]:
    """An older backup's catalog is upgraded in a copy, so the backup itself never changes."""
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        is_whole = digest(folder / SQLITE_FILE) == manifest["catalog_sha256"]
        taken_at = str(manifest["taken_at"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        raise Refusal(
            f"{folder} is not a complete backup: it needs {MANIFEST} and {SQLITE_FILE}. "
            "Name a folder that `gpuledger backup` wrote."
        ) from None
    if not is_whole:
        raise Refusal(f"{folder / SQLITE_FILE} changed after the backup. Use another backup.")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copyfile(folder / SQLITE_FILE, Path(scratch) / SQLITE_FILE)
        with closing(Catalog(Path(scratch), None)) as catalog:
            with catalog.read() as connection:
                files = one_per_path(snapshot.load(connection, None).all_files)
            yield Backup(catalog, Lake(folder / "lake"), files, taken_at)


def restore(backup: Backup, store: Store) -> None:
    """Copy the files, then the catalog in one transaction. Until then the store stays empty."""
    with store.catalog.lock("write"):
        with store.catalog.read() as connection:
            _require_empty(filled_tables(connection))

        def put(file: File) -> None:
            if not _copy(backup.lake, file, store.lake, file.path):
                raise Refusal(
                    f"{backup.lake.folder / file.path} is missing or damaged, so nothing was "
                    "restored. Use another backup, or copy that file from one."
                )

        store.lake.each(put, backup.files)
        with backup.catalog.read() as source, store.catalog.transaction() as target:
            _require_empty(filled_tables(target))
            copy_rows(source, target)


def restore_damaged(backup: Backup, store: Store) -> tuple[list[Damage], list[Damage]]:
    """Put back the damaged files that the backup has. Returns those, and those it has not."""
    by_digest = {file.stored_sha256: file for file in backup.files}
    mended, left = [], []
    for damage in damaged_files(store, store.snapshot()):
        saved = by_digest.get(damage.file.stored_sha256)
        if saved and _copy(backup.lake, saved, store.lake, damage.file.path):
            mended.append(damage)
        else:
            left.append(damage)
    return mended, left


def _copy_store(store: Store, folder: Path) -> list[File]:
    """If a writer deletes a file during a pass, another pass copies only what is new."""
    lake, copied = Lake(folder / "lake"), set[str]()
    for _ in range(_PASSES):
        files = one_per_path(_copy_catalog(store, folder).all_files)
        wanted = {file.path for file in files}
        new = [file for file in files if file.path not in copied]
        are_sound = store.lake.each(lambda file: _copy(store.lake, file, lake, file.path), new)
        copied.update(file.path for file in compress(new, are_sound))
        if wanted <= copied:
            for path in copied - wanted:
                lake.delete(path)
            return files
        if lost := (wanted - copied) & {file.path for file in store.snapshot().all_files}:
            raise StoreFault(
                f"No backup was made, because {min(lost)} is missing or damaged. "
                "`gpuledger verify` says how to mend it."
            )
    raise StoreFault("The store changes faster than it can be copied. Use a faster destination.")


def _copy_catalog(store: Store, folder: Path) -> snapshot.Snapshot:
    (folder / SQLITE_FILE).unlink(missing_ok=True)
    with closing(Catalog(folder, None)) as catalog:
        with store.catalog.read() as source, catalog.transaction() as target:
            copy_rows(source, target)
            state = snapshot.load(target, None)
        # Everything moves from the write-ahead log into the one file, or this raises.
        with catalog.engine.connect() as connection:
            connection.exec_driver_sql("pragma wal_checkpoint(truncate)")
    shutil.rmtree(folder / "locks", ignore_errors=True)
    return state


def _copy(source: Lake, file: File, target: Lake, path: str) -> bool:
    """Copy one file, leaving none in an S3 cache. False if the source has no sound copy."""
    was_cached = (source.folder / file.path).exists()
    final = target.folder / path
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = final.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        shutil.copyfile(source.local(file), partial)
        if digest(partial) != file.stored_sha256:
            return False
        os.replace(partial, final)
    except (FileNotFoundError, StoreFault):
        if source.damage(file):
            return False
        raise
    finally:
        partial.unlink(missing_ok=True)
    try:
        target.publish(path)
    except OSError as error:
        raise StoreFault(f"Cannot write {path}: {error}. Mend that and run it again.") from error
    if isinstance(source, S3Lake) and not was_cached:
        (source.folder / file.path).unlink(missing_ok=True)
    if isinstance(target, S3Lake):
        final.unlink()
    return True


def _require_empty(filled: list[str]) -> None:
    if filled:
        raise Refusal(
            f"The store is not empty (it has {', '.join(filled)}), and a restore never overwrites. "
            "To put back only damaged files, add --damaged. To go back to the backup, point "
            "data_dir and store at a new place, with no server collecting into it."
        )
