"""Reads scopes from the lake, resolves them to shares, and hands the shares to SQL."""

from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa

from gpuledger.core.times import Span
from gpuledger.metering.model.rules import Rules
from gpuledger.metering.query.attribution import Scope, Share, attribution_of
from gpuledger.metering.query.question import Question
from gpuledger.metering.query.reach import OF_FAMILY, Reach
from gpuledger.metering.store.lake import File, Lake
from gpuledger.metering.store.renames import former_names
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.sql import arrow

SHARES = pa.schema(
    [
        ("share_id", pa.int32()),  # Its position in the list that was provided.
        ("scope_id", pa.int64()),
        ("from_at", pa.int64()),
        ("to_at", pa.int64()),
        ("meter", pa.string()),
    ]
)


def read_shares(
    lake: Lake, snapshot: Snapshot, rules: Rules, span: Span, tenant: str | None = None
) -> list[Share]:
    """Who owns each scope during the span under `rules`: today's, or those a close froze.

    Without a `tenant`, the shares cover every scope for the whole span and never overlap. That
    includes shares that nobody is charged for, whose own `tenant` is None.
    """
    scopes: dict[int, Scope] = {}
    # A quiet cluster has the same scopes day after day.
    files = {file.sha256: file for file in snapshot.files("scopes", span)}.values()
    lake.fetch(files)
    for file in files:
        scopes |= scopes_in(lake, file)
    if rules.rename_count is not None and (names := former_names(snapshot, rules.rename_count)):
        scopes = {
            key: scope._replace(cluster=names.get(scope.cluster, scope.cluster))
            for key, scope in scopes.items()
        }
    return list(attribution_of(rules).shares(scopes.values(), span, tenant))


def asked_shares(
    lake: Lake, snapshot: Snapshot, rules: Rules, span: Span, question: Question
) -> list[Share]:
    """The shares of the tenants that a question takes in, each for the time that it counts.

    If it groups or filters by `parent` or `root`, they are cut wherever their ancestors change.
    """
    reach = Reach(rules, question)
    shares = read_shares(lake, snapshot, rules, span, reach.only)
    if not {*question.by, *question.where}.isdisjoint(OF_FAMILY):
        lineages = {name: list(reach.lineages(name, span)) for name in {s.tenant for s in shares}}
        return [
            share._replace(span=part, ancestors=lineage.ancestors)
            for share in shares
            for lineage in lineages[share.tenant]
            if (part := lineage.span.clip(share.span)).seconds
        ]
    if reach.tenants is None:
        return shares
    return [s._replace(span=part) for s in shares for part in reach.spans(s.tenant, s.span)]


def share_table(shares: Sequence[Share]) -> pa.Table:
    """The `shares` of `int_held` and `int_active`. Shares of one scope must not overlap."""
    columns = [
        range(len(shares)),
        [share.scope.scope_id for share in shares],
        [share.span.from_at for share in shares],
        [share.span.to_at for share in shares],
        [share.scope.meter for share in shares],
    ]
    return arrow.from_columns(SHARES, columns)


@lru_cache(maxsize=512)
def scopes_in(lake: Lake, file: File) -> dict[int, Scope]:
    """By id. The result is shared between callers, so it must not be changed."""
    columns = (column.to_pylist() for column in lake.read(file).select(Scope._fields).columns)
    return {row[0]: _interned(row) for row in zip(*columns, strict=True)}


@lru_cache(maxsize=65536)
def _interned(row: tuple[object, ...]) -> Scope:
    # Most scopes recur every day; one copy serves them all.
    return Scope._make(row)
