"""The lake and DuckDB without the catalog: all that a worker needs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from gpuledger.core.errors import Refusal, StoreFault
from gpuledger.metering.model import evidence, facts, mart_schemas
from gpuledger.metering.store.lake import File, one_per_path, open_lake
from gpuledger.metering.store.settings import StoreSettings
from gpuledger.sql.session import Database, Parquet, Session

SCHEMAS = facts.SCHEMAS | mart_schemas.SCHEMAS | evidence.SCHEMAS


class Workspace:
    def __init__(self, data_dir: Path, settings: StoreSettings) -> None:
        self.data_dir, self.settings = data_dir, settings
        self.lake = open_lake(data_dir, settings.s3)
        self._database = Database(settings.memory_limit_mib)

    @contextmanager
    def session(self) -> Iterator[Session]:
        try:
            with self._database.session() as session:
                yield session
        except duckdb.OutOfMemoryException as error:
            raise Refusal(
                f"The work does not fit in {self.settings.memory_limit_mib} MiB. "
                "Ask for less at once, or raise store.memory_limit_mib."
            ) from error
        except duckdb.Error as error:
            if not isinstance(error, duckdb.IOException) and "parquet" not in str(error).lower():
                raise
            raise StoreFault(
                f"Cannot read the lake: {str(error).splitlines()[0]}. "
                "`gpuledger verify` names damaged files and how to mend them."
            ) from error

    def parquet(
        self, table_name: str, files: Collection[File], with_cluster: bool = False
    ) -> Parquet:
        """The entries as a model's input. Facts name no cluster, unless `with_cluster` adds it."""
        clusters = [file.cluster for file in files] if with_cluster else None
        self.lake.fetch(files)
        local = {file.path: self.lake.local(file) for file in one_per_path(files)}
        paths, rows = [local[file.path] for file in files], [file.shared_rows for file in files]
        return Parquet(paths, SCHEMAS[table_name], clusters, rows=rows)
