"""Cuts query results into the daily files of the lake."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa

from gpuledger.core.times import DAY, Span
from gpuledger.sql import arrow

Item = TypeVar("Item")


def day_span(day_at: int) -> Span:
    return Span(day_at, day_at + DAY)


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """The rows in the schema's order and types."""
    return rows.select(schema.names).cast(schema)


def conform_stored(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Like `conform`, for a stored file. A column that is newer than the file is null."""
    for field in schema:
        if field.name not in rows.schema.names:
            rows = rows.append_column(field, pa.nulls(len(rows), field.type))
    return conform(rows, schema)


def by_day(rows: pa.RecordBatchReader, schema: pa.Schema) -> Iterator[tuple[int, pa.Table]]:
    """Each day's rows from a stream sorted by `day_at`, with only one day in memory."""
    day_at, pieces = 0, list[pa.Table]()
    for batch in rows:
        days, starts = np.unique(batch["day_at"].to_numpy(), return_index=True)
        conformed = conform(pa.Table.from_batches([batch]), schema)
        for day, start, end in zip(days, starts, [*starts[1:], len(batch)], strict=False):
            if pieces and day != day_at:
                yield day_at, pa.concat_tables(pieces)
                pieces = []
            day_at = int(day)
            pieces.append(conformed.slice(start, end - start))
    if pieces:
        yield day_at, pa.concat_tables(pieces)


def in_groups(
    days: Iterable[Item], row_count: Callable[[Item], int], most_rows: int
) -> Iterator[list[Item]]:
    """Neighbours to work on together, since starting a query costs more than a small day does.

    A day with more than `most_rows` is a group by itself.
    """
    group: list[Item] = []
    total = 0
    for day in days:
        rows = row_count(day)
        if group and total + rows > most_rows:
            yield group
            group, total = [], 0
        group.append(day)
        total += rows
    if group:
        yield group


def integers(**columns: list[int]) -> pa.Table:
    return pa.table({name: arrow.array(values, pa.int64()) for name, values in columns.items()})


def texts(**columns: list[str]) -> pa.Table:
    return pa.table({name: arrow.array(values, pa.string()) for name, values in columns.items()})
