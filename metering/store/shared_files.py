"""Writes a table's days so that a long, thin history takes few files.

The catalog still has an entry for each day, which names its rows in the file. Replacing a day
replaces only that entry, and the file is deleted once no entry needs it.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa

from gpuledger.core.times import Span
from gpuledger.metering.model.partitions import day_span
from gpuledger.metering.store.lake import File, Lake, by_path, digest_if_written

# More than a month, so that collection and monthly imports give each day its own file.
LEAST_DAYS = 32
MOST_DAY_ROWS = 1000
# Reading one day of a shared file decodes all of it.
_FULL_ROWS = 32 * MOST_DAY_ROWS
_DIGESTS_AT_ONCE = 4


class DayRows(NamedTuple):
    day_at: int
    rows: pa.Table
    inputs: str = ""


def write_days(
    lake: Lake, table_name: str, cluster: str, days: Iterable[DayRows]
) -> Iterator[File]:
    """Yields an entry for each day, once it is written. The days must come in time order."""
    small: list[DayRows] = []
    row_count = 0
    for day in days:
        if len(day.rows) > MOST_DAY_ROWS:
            yield _write_alone(lake, table_name, cluster, day)
            continue
        small.append(day)
        row_count += len(day.rows)
        if row_count >= _FULL_ROWS:
            yield from _write_together(lake, table_name, cluster, small)
            small, row_count = [], 0
    if len(small) >= LEAST_DAYS:
        yield from _write_together(lake, table_name, cluster, small)
    else:
        yield from (_write_alone(lake, table_name, cluster, day) for day in small)


def trimmed(lake: Lake, files: Sequence[File]) -> Iterator[tuple[list[File], list[File]]]:
    """Write again each shared file that begins with rows which none of these entries needs.

    They must be in time order. Yields the entries of each such file, and those that replace them.
    """
    for old in by_path(files).values():
        if old[0].first_row:
            days = [DayRows(file.day_at, lake.read(file), file.inputs) for file in old]
            new = _write_together(lake, old[0].table_name, old[0].cluster, days)
            # The rows are the same, so what was built from them stays fresh.
            yield old, [now._replace(sha256=was.sha256) for was, now in zip(old, new, strict=True)]


def _write_alone(lake: Lake, table_name: str, cluster: str, day: DayRows) -> File:
    return lake.write(table_name, cluster, day_span(day.day_at), day.rows, day.inputs)


def _write_together(
    lake: Lake, table_name: str, cluster: str, days: Sequence[DayRows]
) -> list[File]:
    span = Span(days[0].day_at, day_span(days[-1].day_at).to_at)
    rows = pa.concat_tables(day.rows for day in days).combine_chunks()
    whole = lake.write(table_name, cluster, span, rows)
    entries, first_row = [], 0
    for day, sha256 in zip(days, _digests(whole, days), strict=True):
        entry = whole._replace(
            **day_span(day.day_at)._asdict(),
            row_count=len(day.rows),
            sha256=sha256,
            inputs=day.inputs,
            shared_sha256=whole.sha256,
            first_row=first_row,
        )
        entries.append(entry)
        first_row += len(day.rows)
    return entries


def _digests(whole: File, days: Sequence[DayRows]) -> list[str]:
    """A closed month is rated again when the digests of its holdings change.

    So theirs must not depend on how they are stored. That costs a millisecond a day, which the
    other tables are spared: a new digest only makes what is derived from them be made again.
    """
    if whole.table_name != "holdings":
        return [hashlib.sha256(f"{whole.sha256} {d.day_at}".encode()).hexdigest() for d in days]
    with ThreadPoolExecutor(_DIGESTS_AT_ONCE) as pool:
        return list(pool.map(lambda day: digest_if_written(day.rows, "holdings"), days))
