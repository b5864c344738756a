"""Chooses, for each scope, between the summary of a block and the files of its days."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from gpuledger.core.times import DAY, Span
from gpuledger.metering.query.attribution import Share
from gpuledger.metering.store.snapshot import Snapshot

Period = tuple[str, Span]
"""A cluster, and a day or a block."""


def fewest_periods(
    snapshot: Snapshot, shares: Iterable[Share], stored: Collection[Period]
) -> dict[Period, frozenset[int] | None]:
    """Those of the periods that the shares need, each with the scopes to read. None means all.

    A scope is read from a block unless one of its shares begins or ends within that block.
    """
    scopes: dict[Period, set[int]] = defaultdict(set)
    for share in shares:
        scopes[share.scope.cluster, share.span].add(share.scope.scope_id)
    extent = snapshot.extent() or Span(0, 0)

    def reaching(cluster: str, span: Span) -> dict[Span, set[int]]:
        own = ((part.clip(span), ids) for (name, part), ids in scopes.items() if name == cluster)
        found: dict[Span, set[int]] = defaultdict(set)
        for part, ids in own:
            if part.seconds:
                found[part] |= ids
        return found

    wanted: dict[Period, frozenset[int] | None] = {
        (cluster, day): None
        for cluster, day in stored
        if day.seconds == DAY
        and any(name == cluster and day.clip(part).seconds for name, part in scopes)
    }
    for cluster, block in (period for period in stored if period[1].seconds > DAY):
        parts = reaching(cluster, block.clip(extent))
        whole = parts.pop(block.clip(extent), set())
        cut = frozenset().union(*parts.values())
        if whole:
            wanted[cluster, block] = frozenset(whole) if cut else None
            for day in ((cluster, day) for day in block.cut(DAY) if (cluster, day) in wanted):
                if cut:
                    wanted[day] = cut
                else:
                    del wanted[day]
    return wanted
