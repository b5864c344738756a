"""Immutable Parquet files, in a folder or in S3 behind a local cache."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from gpuledger.core.errors import StoreFault
from gpuledger.core.fields import reveal
from gpuledger.core.times import DAY, Span, iso
from gpuledger.metering.store.settings import S3, Bucket

SUMMARY_PREFIX = "summary_"
# One tenant's rows are adjacent in a mart, so small row groups let a query skip the others'.
_ROW_GROUP_ROWS = {"activity": 4096, "holdings": 16384}
_S3_REQUESTS = 8
_SHARED_FILES_IN_MEMORY = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


class File(NamedTuple):
    """An entry of the catalog: a whole file, or one day's rows in a file that days share."""

    path: str
    table_name: str
    cluster: str
    from_at: int
    to_at: int
    row_count: int
    size_bytes: int
    """Of the whole file, even if that is shared."""
    sha256: str
    """Changes whenever the entry's rows do. Unless the file is shared, it is that of its bytes."""
    inputs: str
    """For a mart, a digest of what it was built from."""
    shared_sha256: str = ""
    """If the file is shared, the digest of its bytes."""
    first_row: int = 0

    @property
    def stored_sha256(self) -> str:
        """What the bytes at `path` must hash to."""
        return self.shared_sha256 or self.sha256

    @property
    def shared_rows(self) -> range | None:
        """Its rows in the file, unless it has the file to itself."""
        end = self.first_row + self.row_count
        return range(self.first_row, end) if self.shared_sha256 else None

    @property
    def span(self) -> Span:
        return Span(self.from_at, self.to_at)

    @property
    def day_at(self) -> int:
        return self.from_at // DAY * DAY

    @property
    def is_summary(self) -> bool:
        return self.table_name.startswith(SUMMARY_PREFIX)


class Lake:
    """Files are written once under a fresh name and mean nothing until the catalog lists them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._stored, self._prefix = fs.LocalFileSystem(), str(folder.absolute())
        self._shared_rows = lru_cache(_SHARED_FILES_IN_MEMORY)(self._read_checked)

    def write(
        self,
        table_name: str,
        cluster: str,
        span: Span,
        rows: pa.Table | pa.RecordBatchReader,
        inputs: str = "",
    ) -> File:
        path = _fresh_path(table_name, span)
        with self._explained("write", path), self._creating(path) as local:
            row_count = _write_parquet(local, rows, table_name)
        with self._explained("write", path):
            size = local.stat().st_size
            return File(path, table_name, cluster, *span, row_count, size, digest(local), inputs)

    def copy_as(self, file: File, table_name: str) -> File:
        """Copy an entry's rows into a file of their own, which outlives the table they are from.

        The copy belongs to no cluster, so a rename leaves it alone.
        """
        if file.shared_sha256:
            return self.write(table_name, "", file.span, self.read(file))
        path = _fresh_path(table_name, file.span)
        with self._explained("copy", file.path), self._creating(path) as local:
            shutil.copyfile(self.local(file), local)
            _require_digest(digest(local), file)
        return file._replace(path=path, table_name=table_name, cluster="", inputs="")

    def publish(self, path: str) -> None:
        """Make a file that is complete under `folder` durable."""
        for target in (self.folder / path, (self.folder / path).parent):
            descriptor = os.open(target, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def local(self, file: File) -> Path:
        """A path on this machine that holds the file. If it is shared, it has other days too."""
        return self.folder / file.path

    def fetch(self, files: Iterable[File]) -> None:
        """Get files ready that are about to be read one by one."""

    def each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Do something to each of several files, in whatever way is quickest for this lake."""
        return [work(item) for item in items]

    def read(self, file: File) -> pa.Table:
        """The entry's rows."""
        if file.shared_sha256:
            # The same for all of the file's entries, so that it is decoded once.
            whole = File(file.path, "", "", 0, 0, 0, 0, file.shared_sha256, "")
            return self._shared_rows(whole).slice(file.first_row, file.row_count)
        with self._explained("read", file.path), pq.ParquetFile(self.local(file)) as parquet:
            return parquet.read()

    def damage(self, file: File) -> str | None:
        """What is wrong with the stored file, if anything."""
        with self._explained("read", file.path):
            try:
                with self._open(file) as stream:
                    found = hashlib.file_digest(stream, "sha256").hexdigest()
            except FileNotFoundError:
                return "missing"
        return None if found == file.stored_sha256 else "changed"

    def listing(self) -> dict[str, float]:
        """Every stored path, and when it was written."""
        with self._explained("list", self._prefix):
            selector = fs.FileSelector(self._prefix, allow_not_found=True, recursive=True)
            found = {
                info.path.removeprefix(f"{self._prefix}/"): info.mtime.timestamp()
                for info in self._stored.get_file_info(selector)
                if info.path.endswith(".parquet")
            }
        return {path: at for path, at in found.items() if path.count("/") == 1}

    def delete(self, path: str) -> None:
        (self.folder / path).unlink(missing_ok=True)

    def trim_cache(self, now_at: int) -> None:
        """A folder is the lake itself, and has no cache."""

    def _open(self, file: File) -> pa.NativeFile:
        return self._stored.open_input_stream(f"{self._prefix}/{file.path}")

    def _read_checked(self, file: File) -> pa.Table:
        with self._explained("read", file.path):
            _require_digest(digest(self.local(file)), file)
        return self.read(file)

    @contextmanager
    def _creating(self, path: str) -> Iterator[Path]:
        """Gives the place to write to. The file is durable on leaving, or else is not there."""
        local = self.folder / path
        local.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield local
            self.publish(path)
        except BaseException:
            local.unlink(missing_ok=True)
            raise

    @contextmanager
    def _explained(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowInvalid) as error:
            raise StoreFault(
                f"Cannot {verb} {path} in the lake: {error}. Check space and permissions and run "
                "the command again. `gpuledger verify` names damaged files and how to mend them."
            ) from error


class S3Lake(Lake):
    """Files never change, so a cached copy is never stale and DuckDB reads only local files."""

    def __init__(self, cache: Path, settings: S3) -> None:
        super().__init__(cache)
        self._prefix = settings.url.removeprefix("s3://").rstrip("/")
        self._cache_bytes = settings.cache_mib * 2**20
        self._stored = connect(settings)

    def publish(self, path: str) -> None:
        # Closing the stream completes the upload, so the bytes are read before it is opened.
        content = (self.folder / path).read_bytes()
        with self._stored.open_output_stream(f"{self._prefix}/{path}") as upload:
            upload.write(content)

    def local(self, file: File) -> Path:
        cached = self.folder / file.path
        with self._explained("read", file.path):
            try:
                os.utime(cached)
            except FileNotFoundError:
                with self._open(file) as stream:
                    content = stream.read()
                _require_digest(hashlib.sha256(content).hexdigest(), file)
                cached.parent.mkdir(parents=True, exist_ok=True)
                partial = cached.with_name(f"{uuid.uuid4().hex}.partial")
                partial.write_bytes(content)
                partial.replace(cached)
        return cached

    def fetch(self, files: Iterable[File]) -> None:
        absent = [file for file in one_per_path(files) if not (self.folder / file.path).exists()]
        self.each(self.local, absent)

    def each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        with ThreadPoolExecutor(_S3_REQUESTS) as pool:
            return list(pool.map(work, items))

    def delete(self, path: str) -> None:
        super().delete(path)
        with self._explained("delete", path), suppress(FileNotFoundError):
            self._stored.delete_file(f"{self._prefix}/{path}")

    def trim_cache(self, now_at: int) -> None:
        cached = [(path.stat(), path) for path in self.folder.glob("*/*")]
        excess = sum(stat.st_size for stat, _ in cached) - self._cache_bytes
        for stat, path in sorted(cached, key=lambda entry: entry[0].st_mtime):
            # A file used in the last minutes may be under a running query.
            if excess <= 0 or stat.st_mtime > now_at - 900:
                break
            path.unlink(missing_ok=True)
            excess -= stat.st_size

    def _open(self, file: File) -> pa.NativeFile:
        # A stream would send a request for every 256 KiB.
        with self._stored.open_input_file(f"{self._prefix}/{file.path}") as stored:
            return pa.BufferReader(stored.read_buffer())


def connect(settings: Bucket) -> fs.S3FileSystem:
    return fs.S3FileSystem(
        region=settings.region,
        endpoint_override=settings.endpoint,
        access_key=reveal(settings.access_key) if settings.access_key else None,
        secret_key=reveal(settings.secret_key) if settings.secret_key else None,
        connect_timeout=10,
        request_timeout=60,
        # allow_delayed_open would save two requests a file, but a refused upload can pass unseen.
    )


def open_lake(data_dir: Path, s3: S3 | None) -> Lake:
    return S3Lake(data_dir / "cache", s3) if s3 else Lake(data_dir / "lake")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_if_written(rows: pa.Table, table_name: str) -> str:
    """The digest that the rows would have in a file of their own."""
    sink = pa.BufferOutputStream()
    _write_parquet(sink, rows, table_name)
    return hashlib.sha256(sink.getvalue()).hexdigest()


def by_path(files: Iterable[File]) -> dict[str, list[File]]:
    """The entries of each stored file, in the order given."""
    entries: dict[str, list[File]] = {}
    for file in files:
        entries.setdefault(file.path, []).append(file)
    return entries


def one_per_path(files: Iterable[File]) -> list[File]:
    """An entry for each stored file, for work on the bytes and not on the rows."""
    return list({file.path: file for file in files}.values())


def _fresh_path(table_name: str, span: Span) -> str:
    return f"{table_name}/{iso(span.from_at)[:10]}-{uuid.uuid4().hex}.parquet"


def _require_digest(found: str, file: File) -> None:
    if found != file.stored_sha256:
        raise OSError("it is not what was written")


def _write_parquet(
    sink: Path | pa.NativeFile, rows: pa.Table | pa.RecordBatchReader, table_name: str
) -> int:
    group_rows = _ROW_GROUP_ROWS.get(table_name, 131072)
    schema, names = rows.schema, rows.schema.names
    times = [name for name in names if name.endswith("_at")]
    row_count = 0
    with pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        use_dictionary=[name for name in names if name not in times],
        column_encoding={
            name: "DELTA_BINARY_PACKED"
            for name in times
            if pa.types.is_integer(schema.field(name).type)
        },
        write_statistics=[name for name in names if name in (*times, "scope_id")],
        write_page_checksum=True,
    ) as writer:
        for piece in [rows] if isinstance(rows, pa.Table) else rows:
            writer.write(piece, group_rows)
            row_count += piece.num_rows
    return row_count
