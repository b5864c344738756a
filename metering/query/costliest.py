"""Finds where the costliest jobs or workloads ran, so that usage is measured only there."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any, NamedTuple

from gpuledger.core.times import DAY
from gpuledger.metering.query.activity import Places
from gpuledger.metering.query.attribution import Share
from gpuledger.metering.store.store import Store
from gpuledger.sql import models

# How many rows may tie with the last one wanted. With more, all usage is measured.
_MOST_TIES = 1000
# More than a float's error and the rounding of a figure to millionths.
_RELATIVE_DOUBT, _ABSOLUTE_DOUBT = 1e-9, 5e-6
Row = dict[str, Any]


class Chosen(NamedTuple):
    row_keys: list[int]
    places: Places


def choose(
    store: Store,
    shares: Sequence[Share],
    group_ids: Sequence[int],
    count: int,
    inputs: Mapping[str, object],
) -> Chosen | None:
    """Some rows, among which are the `count` costliest. None if too many tie with those."""
    with store.session() as session:
        given = models.picked("costliest_rows", {**inputs, "most_rows": count + _MOST_TIES})
        rows = session.rows("costliest_rows", **given)
    known = [row for row in rows if isfinite(row["cost"])]
    if len(known) > count > 0:
        rows = [row for row in rows if _may_match(row, known[count - 1])]
    if len(rows) == count + _MOST_TIES:
        return None
    of_group, places = defaultdict(list), defaultdict(set)
    for share_id, group_id in enumerate(group_ids):
        of_group[group_id].append(share_id)
    for row in rows:
        first, last = row["first_share_id"], row["last_share_id"]
        for scope in (shares[n].scope for n in of_group[row["group_id"]] if first <= n <= last):
            for day_at in range(row["first_day_at"], row["last_day_at"] + 1, DAY):
                places[scope.cluster, day_at].add(scope.scope_id)
    return Chosen([row["row_key"] for row in rows], {k: frozenset(v) for k, v in places.items()})


def _may_match(row: Row, last: Row) -> bool:
    """Whether the row may come as early as `last` once both are exact."""
    figure = "cost" if row["cost"] or last["cost"] else "gpu_hours"
    return bool(row[figure] >= last[figure] * (1 - _RELATIVE_DOUBT) - _ABSOLUTE_DOUBT)
