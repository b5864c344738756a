"""Runs a model with the tables and values that it declares. No SQL is built from user text.

    session.rows("int_held", holdings=Parquet(...), shares=table, bills_starting=True)

A table is Arrow rows, `Parquet` files, `Copied` rows, the `Result` of another model, or several
of these `Stacked`.
"""

import json
import tempfile
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import duckdb
import pyarrow as pa

from gpuledger.sql import arrow, models

time_limit_seconds: ContextVar[float | None] = ContextVar("time_limit_seconds", default=None)
"""A session opened under a limit raises `duckdb.InterruptException` once it has passed."""

# The advised way plans a query twice, which costs a small result more than the copy does.
warnings.filterwarnings("ignore", "Arrow output on a DB-API result makes an extra copy")

_spelled_schemas: dict[pa.Schema, str] = {}


class Parquet(NamedTuple):
    """Files that are read only as far as a query needs them.

    A column that an older file lacks is read as null.
    """

    paths: Sequence[Path]
    schema: pa.Schema
    labels: Sequence[str] | None = None
    """If given, a text for each file, which its rows get as one more column."""
    label_column: str = "cluster"
    rows: Sequence[range | None] | None = None
    """If given, the rows that are wanted of each file, which may then recur. None wants all."""


class Sifted(NamedTuple):
    """Files of a mart, of which only some scopes are wanted, and others in each file.

    A join can skip only the row groups whose scopes are wanted in no file at all.
    """

    files: Parquet
    scope_ids: Sequence[frozenset[int] | None]
    """For each file. None wants all of it. A file of which some rows are named is not sifted."""


class Copied(NamedTuple):
    """Rows to copy into DuckDB. Its planner cannot count Arrow rows, and may misorder joins."""

    rows: pa.Table


class Result(NamedTuple):
    """A model's rows, which are computed as part of the query that reads them."""

    model: str
    inputs: dict[str, object]


class Stacked(NamedTuple):
    """The rows of several tables with the same columns."""

    parts: Sequence["Table"]


Table: TypeAlias = pa.Table | Parquet | Sifted | Copied | Result | Stacked


def result_of(model: str, /, **inputs: object) -> Result:
    """Raises TypeError unless the inputs are exactly those that the headers declare."""
    declared = models.inputs(model)
    wrong = [f"lacks the {kind} {name}" for name, kind in declared.items() if name not in inputs]
    for name, given in inputs.items():
        kind = "table" if isinstance(given, Table) else "value"
        if declared.get(name) != kind:
            wrong.append(f"reads no {kind} {name}")
    if wrong:
        raise TypeError(f"The model {model} {', and '.join(wrong)}.")
    return Result(model, inputs)


def result_from(model: str, at_hand: Mapping[str, object]) -> Result:
    """A model's result, from those of the inputs at hand that it reads."""
    return result_of(model, **models.picked(model, at_hand))


class Session:
    """Models run in one session share their `-- Stored` steps, so a name keeps its first input."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, parse: Callable[[str], duckdb.Statement]
    ) -> None:
        self.connection = connection
        self._parse = parse
        self._given: dict[str, object] = {}
        self._stored: set[str] = set()

    def table(
        self, model: str, limit: int | None = None, offset: int = 0, /, **inputs: object
    ) -> pa.Table:
        page = "" if limit is None else f" limit {limit:d} offset {offset:d}"
        statement = self._prepare(result_of(model, **inputs))
        return self._run(statement + page).to_arrow_table()

    def stream(self, model: str, /, **inputs: object) -> pa.RecordBatchReader:
        """For a large result, since it is planned twice. Read it before running anything else."""
        statement = self._prepare(result_of(model, **inputs))
        return self.connection.sql(self._parse(statement)).to_arrow_reader(131072)

    def rows(self, model: str, /, **inputs: object) -> list[dict[str, Any]]:
        """DECIMAL arrives as Decimal and HUGEINT as int, so both are safe for money."""
        result = self._run(self._prepare(result_of(model, **inputs)))
        columns = [column[0] for column in result.description]
        return [dict(zip(columns, row, strict=True)) for row in result.fetchall()]

    def expose(self, name: str, table: Table) -> None:
        """Let an operator's own SQL read the table. Models get theirs when they are run."""
        if isinstance(table, Result):
            self._view(name, self._prepare(table))
        elif isinstance(table, Parquet):
            self._expose_files(name, table)
        elif isinstance(table, Sifted):
            self._expose_sifted(name, table)
        elif isinstance(table, Stacked):
            parts = {f"{name}_{number}": part for number, part in enumerate(table.parts)}
            for part_name, part in parts.items():
                self.expose(part_name, part)
            self._view(name, f"from {' union all by name from '.join(parts)}")
        elif isinstance(table, Copied):
            self.connection.register("copied", table.rows)
            self._run(f"create temp table {name} as from copied")
            self.connection.unregister("copied")
        else:
            self.connection.register(name, table)

    def _expose_files(self, name: str, files: Parquet) -> None:
        if not files.paths:
            label = [] if files.labels is None else [pa.field(files.label_column, pa.string())]
            self.connection.register(name, arrow.empty(pa.schema([*files.schema, *label])))
            return
        self._view(name, " union all ".join(self._scans(name, files)))

    def _scans(self, name: str, files: Parquet) -> Iterator[str]:
        """One for the files that are wanted whole, and one for the others."""
        whole: list[tuple[Path, str]] = []
        runs: dict[tuple[Path, str], list[list[int]]] = {}
        for n, path in enumerate(files.paths):
            file = (path, files.labels[n] if files.labels else "")
            if (rows := files.rows[n] if files.rows else None) is None:
                whole.append(file)
            elif (own := runs.setdefault(file, [])) and own[-1][1] == rows.start:
                own[-1][1] = rows.stop
            else:
                own.append([rows.start, rows.stop])
        if whole:
            yield self._scan(name, files, whole)
        if runs:
            numbered = [[n, *run] for n, own in enumerate(runs.values()) for run in own]
            self._set(f"{name}_runs", numbered)
            yield (
                f"{self._scan(f'{name}_partial', files, list(runs))} "
                f"semi join unnest(getvariable('{name}_runs')) as wanted (run) "
                "on file_index::bigint = run[1] "
                "and file_row_number >= run[2] and file_row_number < run[3]"
            )

    def _scan(self, name: str, files: Parquet, labelled: Sequence[tuple[Path, str]]) -> str:
        self._set(f"{name}_files", [_pattern(path) for path, _ in labelled])
        columns = "*"
        if files.labels is not None:
            self._set(f"{name}_labels", [label for _, label in labelled])
            columns = (
                f"*, getvariable('{name}_labels')[file_index::int + 1] as {files.label_column}"
            )
        return (
            f"select {columns} "
            f"from read_parquet(getvariable('{name}_files'), hive_partitioning = false, "
            f"schema = {self._columns_of(files.schema)})"
        )

    def _expose_sifted(self, name: str, table: Sifted) -> None:
        """One scan for all the files of which the same scopes are wanted."""
        scans: dict[frozenset[int] | None, list[str]] = {}
        paths, partial_paths, partial_rows = table.files.paths, [], []
        for path, rows, wanted in zip(
            paths, table.files.rows or [None] * len(paths), table.scope_ids, strict=True
        ):
            if rows is None:
                scans.setdefault(wanted, []).append(_pattern(path))
            else:
                partial_paths.append(path)
                partial_rows.append(rows)
        if not scans:
            self._expose_files(name, table.files)
            return
        partial = Parquet(partial_paths, table.files.schema, rows=partial_rows)
        self._set(f"{name}_files", list(scans.values()))
        self._set(f"{name}_scopes", [sorted(wanted or ()) for wanted in scans])
        self._run(f"set variable {name}_columns = {self._columns_of(table.files.schema)}")
        selects = [
            f"from read_parquet(getvariable('{name}_files')[{n}], hive_partitioning = false, "
            f"schema = getvariable('{name}_columns'))"
            + ("" if wanted is None else f" where scope_id in getvariable('{name}_scopes')[{n}]")
            for n, wanted in enumerate(scans, 1)
        ]
        selects += self._scans(name, partial)
        self._view(name, " union all ".join(selects))

    def _columns_of(self, schema: pa.Schema) -> str:
        """The schema as `read_parquet` takes it."""
        if schema not in _spelled_schemas:
            empty = self.connection.from_arrow(arrow.empty(schema))
            columns = {
                name: {"name": name, "type": str(kind), "default_value": None}
                for name, kind in zip(empty.columns, empty.types, strict=True)
            }
            # One literal is planned faster than a struct for each column, in every query.
            _spelled_schemas[schema] = (
                f"'{json.dumps(columns)}'::json"
                "::map(varchar, struct(name varchar, type varchar, default_value varchar))"
            )
        return _spelled_schemas[schema]

    def _run(self, statement: str, values: Sequence[object] = ()) -> duckdb.DuckDBPyConnection:
        return self.connection.execute(self._parse(statement), values)

    def _view(self, name: str, select: str) -> None:
        # DuckDB binds a view in each query that reads it, so binding it here too gains nothing.
        self._run(f"create temp view {name} with (defer_binding) as {select}")

    def _set(self, name: str, value: object) -> None:
        self._run(f"set variable {name} = ?", [value])

    def _prepare(self, result: Result) -> str:
        """Hands the inputs to DuckDB, and returns the statement that gives the result."""
        for name, given in result.inputs.items():
            if name not in self._given:
                self._given[name] = given
                if isinstance(given, Table):
                    self.expose(name, given)
                else:
                    self._set(name, given)
            elif self._given[name] is not given and self._given[name] != given:
                raise TypeError(f"{result.model} is given another {name} than its session has.")
        if models.load(result.model).is_stored:
            self._store(result.model)
            return f"from {result.model}"
        return self._statement(result.model)

    def _store(self, model: str) -> None:
        if model not in self._stored:
            self._run(f"create temp table {model} as {self._statement(model)}")
            self._stored.add(model)

    def _statement(self, model: str) -> str:
        """The model after those it reads, as one statement: a view each is planned many times."""
        inlined: dict[str, str] = {}
        self._include(model, inlined)
        steps = f"with {', '.join(inlined.values())} " if inlined else ""
        return f"{steps}from (\n{models.load(model).select}\n)"

    def _include(self, reader: str, inlined: dict[str, str]) -> None:
        # As a closure it would be in a cycle, and keep the session's tables until one is collected.
        for name in models.load(reader).reads:
            if name in inlined or name not in models.paths():
                continue
            if models.load(name).is_stored:
                self._store(name)
            else:
                self._include(name, inlined)
                how = "materialized" if models.load(name).is_shared else "not materialized"
                inlined[name] = f"{name} as {how} (\n{models.load(name).select}\n)"


class Database:
    """An in-memory DuckDB whose sessions share one memory limit."""

    def __init__(self, memory_limit_mib: int) -> None:
        self._memory_limit_mib = memory_limit_mib
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._opening = threading.Lock()

    @contextmanager
    def session(self) -> Iterator[Session]:
        with self._opening:
            if self._connection is None:
                self._connection = self._connect()
                self._parse = _parser(self._connection.cursor())
            cursor = self._connection.cursor()
        finished = threading.Event()
        if (limit := time_limit_seconds.get()) is not None:
            threading.Thread(target=_interrupt, args=(cursor, limit, finished), daemon=True).start()
        try:
            yield Session(cursor, self._parse)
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
        connection.execute(models.setup())
        return connection


def _pattern(path: Path) -> str:
    """DuckDB reads a path as a pattern; brackets make its wildcards literal."""
    return str(path).translate(str.maketrans({"[": "[[]", "*": "[*]", "?": "[?]"}))


def _parser(cursor: duckdb.DuckDBPyConnection) -> Callable[[str], duckdb.Statement]:
    """Parses each text once. Values are bound, so the same few statements keep coming back."""
    turn = threading.Lock()

    @lru_cache(1024)
    def parse(text: str) -> duckdb.Statement:
        with turn:
            (statement,) = cursor.extract_statements(text)
        return statement

    return parse


def _interrupt(cursor: duckdb.DuckDBPyConnection, after: float, finished: threading.Event) -> None:
    # An interrupt between two statements is forgotten, so it is repeated.
    while not finished.wait(after):
        try:
            cursor.interrupt()
        except duckdb.ConnectionException:
            return
        after = 0.01
