"""What the catalog listed at one moment."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from gpuledger.core.times import ALWAYS, Span
from gpuledger.metering.store import tables
from gpuledger.metering.store.lake import File


class Coverage(NamedTuple):
    source: str
    cluster: str
    has_data: bool
    from_at: int
    to_at: int

    @property
    def span(self) -> Span:
        return Span(self.from_at, self.to_at)


@dataclass(frozen=True)
class Snapshot:
    properties: Mapping[str, str]
    all_files: tuple[File, ...]
    coverage: tuple[Coverage, ...]

    @property
    def generation(self) -> int:
        """Rises with every commit."""
        return int(self.properties["generation"])

    @property
    def pruned_before_at(self) -> int:
        """Days before this have lost their facts; their marts stay as they are."""
        return int(self.properties.get("pruned_before_at", 0))

    def files(self, table_name: str, span: Span = ALWAYS, cluster: str | None = None) -> list[File]:
        """The table's files that reach into the span, in time order."""
        files = self._by_table.get(table_name, [])
        first = bisect_right(self._latest_ends.get(table_name, ()), span.from_at)
        end = bisect_left(files, span.to_at, key=attrgetter("from_at"))
        return [
            file
            for file in files[first:end]
            if file.to_at > span.from_at and cluster in (None, file.cluster)
        ]

    def extent(self) -> Span | None:
        """The whole UTC days from the first with usage to the last."""
        files = self.files("holdings")
        return Span(files[0].from_at, files[-1].to_at) if files else None

    def horizon_at(self, cluster: str) -> int:
        """Where the cluster's earliest collected span starts. No pod is billed before it."""
        collected = (c.from_at for c in self.coverage if c.cluster == cluster and c.has_data)
        return min(collected, default=0)

    @cached_property
    def _by_table(self) -> dict[str, list[File]]:
        by_table: dict[str, list[File]] = {}
        for file in sorted(self.all_files, key=attrgetter("from_at", "path")):
            by_table.setdefault(file.table_name, []).append(file)
        return by_table

    @cached_property
    def _latest_ends(self) -> dict[str, list[int]]:
        """For each place in a table's list, the latest end of the files up to there."""
        return {
            name: list(accumulate((file.to_at for file in files), max))
            for name, files in self._by_table.items()
        }


def load(connection: sa.Connection, known: Snapshot | None) -> Snapshot:
    properties = {row.key: row.value for row in connection.execute(tables.properties.select())}
    if known is not None and known.properties == properties:
        return known
    live = tables.files.select().where(tables.files.c.retired_at.is_(None))
    spans = tables.spans.select().order_by(tables.spans.c.from_at)
    return Snapshot(
        properties,
        tuple(map(File._make, connection.execute(live).columns(*File._fields))),
        tuple(map(Coverage._make, connection.execute(spans))),
    )
