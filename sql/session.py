"""Runs models. Inputs are named tables and bound variables; no SQL is built from user text."""

import tempfile
import threading
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from gpuledger.sql import models

time_limit_seconds: ContextVar[float | None] = ContextVar("time_limit_seconds", default=None)
"""A session opened under a limit raises `duckdb.InterruptException` once it has passed."""

is_audited = False
"""Run every model's check with it. For tests."""

# The advised way plans a query twice, which costs a small result more than the copy does.
warnings.filterwarnings("ignore", "Arrow output on a DB-API result makes an extra copy")


class CheckFailed(Exception):
    pass


class Session:
    """A private namespace. A model is defined once, so set its inputs before running it."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self._defined: set[str] = set()
        self._checked: set[str] = set()

    def bind(self, **values: object) -> None:
        """Models read these with `getvariable('name')`."""
        for name, value in values.items():
            self.connection.execute(f"set variable {name} = ?", [value])

    def provide(self, name: str, rows: pa.Table) -> None:
        """Offer rows as an input table, or in place of the model of that name."""
        self.connection.register(name, rows)
        self._defined.add(name)

    def copy_in(self, *names: str) -> None:
        """Make tables of provided rows. The planner cannot count them, and so misorders joins."""
        for name in names:
            self.connection.execute(f"create temp table copied as from {name}")
            self.connection.unregister(name)
            self.connection.execute(f"alter table copied rename to {name}")

    def attach(self, name: str, paths: Sequence[Path], schema: pa.Schema) -> None:
        if not paths:
            self.provide(name, schema.empty_table())
            return
        # DuckDB reads a path as a pattern; brackets make its wildcards literal.
        literal = str.maketrans({"[": "[[]", "*": "[*]", "?": "[?]"})
        self.bind(**{f"{name}_files": [str(path).translate(literal) for path in paths]})
        self.connection.execute(
            f"create or replace temp view {name} as "
            f"from read_parquet(getvariable('{name}_files'), hive_partitioning = false)"
        )
        self._defined.add(name)

    def define(self, name: str) -> None:
        """Make the model available under its name."""
        if name in self._defined:
            return
        kind = "table" if models.model(name).is_stored else "view"
        self.connection.execute(f"create temp {kind} {name} as {self._query(models.model(name))}")
        self._defined.add(name)
        self._audit(name)

    def alias(self, name: str, model_name: str) -> None:
        """Let a model stand where an input table is expected."""
        self.connection.execute(f"create temp view {name} as {self._reading(model_name)}")
        self._defined.add(name)

    def table(self, name: str, limit: int | None = None, offset: int = 0) -> pa.Table:
        page = "" if limit is None else f" limit {limit:d} offset {offset:d}"
        return self.connection.execute(self._reading(name) + page).to_arrow_table()

    def stream(self, name: str, batch_rows: int = 131072) -> pa.RecordBatchReader:
        """Read the result before the session runs anything else."""
        return self.connection.sql(self._reading(name)).to_arrow_reader(batch_rows)

    def rows(self, name: str) -> list[dict[str, Any]]:
        """DECIMAL arrives as Decimal and HUGEINT as int, so both are safe for money."""
        result = self.connection.execute(self._reading(name))
        columns = [column[0] for column in result.description]
        return [dict(zip(columns, row, strict=True)) for row in result.fetchall()]

    def check(self, name: str) -> None:
        found = self.connection.execute(self._query(models.check(name))).fetchone()
        if found is not None:
            raise CheckFailed(f"the check of {name} found {found}")

    def _reading(self, name: str) -> str:
        return self._query(models.Model("result", f"from {name}", (name,), False))

    def _query(self, model: models.Model) -> str:
        """The model behind those it reads, as one statement: a view each is planned many times."""
        inlined: dict[str, str] = {}

        def include(name: str) -> None:
            if name in self._defined or name in inlined:
                return
            if models.model(name).is_stored:
                self.define(name)
                return
            for other in models.model(name).reads:
                include(other)
            inlined[name] = f"{name} as not materialized (\n{models.model(name).select}\n)"
            self._audit(name)

        for name in model.reads:
            include(name)
        return (
            f"with {', '.join(inlined.values())} from (\n{model.select}\n)"
            if inlined
            else model.select
        )

    def _audit(self, name: str) -> None:
        if is_audited and name not in self._checked:
            self._checked.add(name)
            self.check(name)


class Database:
    """An in-memory DuckDB whose sessions share one memory limit."""

    def __init__(self, memory_limit_mib: int) -> None:
        self._memory_limit_mib = memory_limit_mib
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._opening = threading.Lock()

    @contextmanager
    def session(self) -> Iterator[Session]:
        with self._opening:
            self._connection = self._connection or self._connect()
            cursor = self._connection.cursor()
        finished = threading.Event()
        if (limit := time_limit_seconds.get()) is not None:
            threading.Thread(target=_interrupt, args=(cursor, limit, finished), daemon=True).start()
        try:
            yield Session(cursor)
        finally:
            finished.set()
            cursor.close()

    def _connect(self) -> duckdb.DuckDBPyConnection:
        spill = Path(tempfile.gettempdir()) / f"gpuledger-{uuid.uuid4().hex}"
        connection = duckdb.connect(
            config={
                "memory_limit": f"{self._memory_limit_mib}MiB",
                "temp_directory": str(spill),
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
            }
        )
        connection.execute((models.FOLDER / "setup.sql").read_text(encoding="utf-8"))
        return connection


def _interrupt(cursor: duckdb.DuckDBPyConnection, after: float, finished: threading.Event) -> None:
    # An interrupt between two statements is forgotten, so it is repeated.
    while not finished.wait(after):
        try:
            cursor.interrupt()
        except duckdb.ConnectionException:
            return
        after = 0.01
