"""Answers usage questions from the marts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from zoneinfo import ZoneInfo

import pyarrow as pa

from gpuledger.core.times import DAY, Span, Step, steps
from gpuledger.metering.marts import freshness, summaries
from gpuledger.metering.model.partitions import integers
from gpuledger.metering.query import dimensions, node_totals
from gpuledger.metering.query.activity import activity_in, activity_table
from gpuledger.metering.query.attribution import Share
from gpuledger.metering.query.foremost import Ranking, choose
from gpuledger.metering.query.picking import Picked
from gpuledger.metering.query.question import STEPS, Question
from gpuledger.metering.query.rates import RATE, Rates, scaled
from gpuledger.metering.query.scopes import asked_shares, share_table
from gpuledger.metering.settings import MeteringSettings
from gpuledger.metering.store.lake import File
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.metering.store.store import Store
from gpuledger.sql import models
from gpuledger.sql.arrow import array, empty
from gpuledger.sql.session import Parquet, Stacked, Table, result_from, result_of

_KEYS = ("group_id", "step_id", *dimensions.OF_WORKLOAD)
_NO_SUMS = empty(pa.schema(dict.fromkeys(dimensions.OF_WORKLOAD, pa.string())))


_Where = tuple[Store, Snapshot, MeteringSettings, Span]
Pricer = Callable[[Share], Iterable[tuple[Span, Rates]]]


def measure(
    store: Store, settings: MeteringSettings, question: Question, pricer: Pricer
) -> pa.Table:
    """One row per combination of `by`, in time order and then by name."""
    dimensions.check(question, settings)
    snapshot = freshness.current(store, settings)
    span = question.span.clip(snapshot.extent() or Span(0, 0))
    readers = dimensions.of_share(settings)
    owned = asked_shares(store.lake, snapshot, settings, span, question)
    priced = [
        (share._replace(span=part), rates)
        for share in dimensions.matching(owned, settings, question.where)
        for part, rates in pricer(share)
    ]
    shares = [share for share, _ in priced]
    grouped = [name for name in question.by if name in readers]
    keys = [tuple(readers[name](share) or "" for name in grouped) for share in shares]
    groups = {key: number for number, key in enumerate(sorted(set(keys)))}
    # An operator's own dimension keeps its name, even if that is `week`.
    calendar = question.zone or settings.zone, settings.fiscal_year_first_month
    time_steps = _time_steps(calendar, span, [s for s in STEPS if s in {*question.by} - {*grouped}])
    group_ids = [groups[key] for key in keys]
    ranking = Ranking(shares, group_ids, [rates for _, rates in priced], "job" in question.by)
    given = _sums((store, snapshot, settings, span), question, ranking, time_steps)
    rows = _page(store, question, given | {"rates": _rate_table(priced, group_ids)})
    columns = {}
    for name in question.by:
        if name in grouped:
            values = [key[grouped.index(name)] or None for key in groups]
            columns[name] = array(values, pa.string()).take(rows["group_id"])
        elif name in STEPS:
            values = [dimensions.step_name(step.from_at, name, *calendar) for step in time_steps]
            columns[name] = array(values, pa.string()).take(rows["step_id"])
        else:
            columns[name] = rows[name]
    return pa.table(columns | {name: rows[name] for name in rows.column_names if name not in _KEYS})


def _sums(
    where: _Where, question: Question, ranking: Ranking, time_steps: Sequence[Span]
) -> dict[str, object]:
    """The inputs of `usage` but its rates. Each day comes from the smallest table that will do."""
    store, snapshot, settings, span = where
    spans = [*time_steps, *(share.span for share in ranking.shares)]
    files = _totals(snapshot, settings, question, span, spans)
    summed = {(file.cluster, file.day_at) for file in files}
    totals = [file for file in files if not file.is_summary]
    given: dict[str, object] = {
        "shares": share_table(ranking.shares),
        "steps": _by_day(time_steps, span),
        "bills_starting": settings.bill_from == "bound",
        "totals": store.parquet("totals", totals),
        "dimensions": ["", *question.by],
        "picked_nodes": None if question.nodes is None else list(question.nodes),
        **Picked(question.users).values(),
        **{f"only_{name}": question.where.get(name) for name in dimensions.OF_WORKLOAD},
    }
    parts = []
    if paths := [store.lake.local(file) for file in files if file.is_summary]:
        given["node_totals"] = Parquet(paths, node_totals.SCHEMA)
        parts.append("int_node_total_sums")
    if rest := [f for f in snapshot.files("activity", span) if (f.cluster, f.day_at) not in summed]:
        activity = _on_nodes(_activity(where, question, ranking, rest), question.nodes)
        given["activity"] = Picked(question.users).activity(activity)
        parts.append("int_usage_sums")
    results = [result_from(model, given) for model in parts]
    # Planning the sums of no activity would take a third of a tenant's query.
    return given | {"usage_sums": Stacked(results) if results else _NO_SUMS}


def _activity(where: _Where, question: Question, ranking: Ranking, files: Sequence[File]) -> Table:
    """For a page of the costliest jobs or workloads, only that of those which may be on it."""
    is_page = question.is_by_cost and question.limit and question.step is None
    names = {*question.by} & {*dimensions.OF_WORKLOAD}
    is_filtered = not {*question.where}.isdisjoint(dimensions.OF_WORKLOAD)
    is_whole = question.users is None and question.nodes is None and not is_filtered
    is_ranked = is_page and is_whole and names in ({"job"}, {"workload", "workload_id"})
    if not (chosen := is_ranked and choose(*where, ranking, question.page.stop)):
        return activity_table(*where, ranking.shares, files)
    return result_of(
        "int_activity_of_rows",
        activity_nearby=activity_in(*where, ranking.shares, chosen.places),
        is_by_job=ranking.is_by_job,
        row_keys=chosen.row_keys,
    )


def _page(store: Store, question: Question, given: Mapping[str, object]) -> pa.Table:
    model = "usage" if question.figures is None else "usage_figures"
    inputs = models.picked(model, {**given, "wanted_columns": [*_KEYS, *(question.figures or ())]})
    with store.session() as session:
        if not question.is_by_cost:
            return session.table(model, question.limit, question.offset, **inputs)
        rows = session.table(model, **inputs)
    # The sort is stable, so ties stay in the order of their names.
    return rows.sort_by([("known_cost", "descending"), ("gpu_hours", "descending")])[question.page]


def _on_nodes(activity: Table, nodes: Sequence[str] | None) -> Table:
    if nodes is None:
        return activity
    return result_of("int_activity_on_nodes", activity_anywhere=activity, picked_nodes=list(nodes))


def _time_steps(calendar: tuple[ZoneInfo, int], span: Span, wanted: Sequence[Step]) -> list[Span]:
    """The finest of the steps, cut where a coarser one starts, as a month may within a week."""
    if not wanted:
        return [span]
    pieces = list(steps(span, wanted[0], *calendar))
    for step in wanted[1:] if wanted[0] == "week" else ():
        pieces = [whole.clip(piece) for piece in pieces for whole in steps(piece, step, *calendar)]
    return pieces


def _totals(
    snapshot: Snapshot,
    settings: MeteringSettings,
    question: Question,
    span: Span,
    parts: list[Span],
) -> list[File]:
    """The daily totals that can answer for their day in place of its activity.

    A day that a step or a share ends in needs the activity, as does any question about workloads.
    One about nodes or users needs the day's stored totals by node.
    """
    names = {*question.by, *question.where} & {*dimensions.OF_WORKLOAD}
    if names - {"node", "user"}:
        return []
    files = snapshot.files("totals", span)
    if names or question.users is not None or question.nodes is not None:
        stored = summaries.stored_files(snapshot, [node_totals.summary(settings)], span)
        files = [file for (file,) in stored.values()]
    cut = {at // DAY * DAY for part in (span, *parts) for at in part if at % DAY}
    return [file for file in files if file.day_at not in cut]


def _by_day(time_steps: Sequence[Span], span: Span) -> pa.Table:
    """Steps cut at UTC midnight, so that they join to the marts on equal days."""
    pieces = [(n, piece) for n, step in enumerate(time_steps) for piece in step.clip(span).cut(DAY)]
    return integers(
        step_id=[number for number, _ in pieces],
        day_at=[piece.from_at // DAY * DAY for _, piece in pieces],
        from_at=[piece.from_at for _, piece in pieces],
        to_at=[piece.to_at for _, piece in pieces],
    )


def _rate_table(priced: Sequence[tuple[Share, Rates]], group_ids: list[int]) -> pa.Table:
    shares = [share for share, _ in priced]
    table = integers(
        share_id=list(range(len(shares))),
        group_id=group_ids,
        card_numerator=[share.cards_per_device.numerator for share in shares],
        card_denominator=[share.cards_per_device.denominator for share in shares],
    )
    extra = {
        "meter": array([share.scope.meter for share in shares], pa.string()),
        "tensor_mhz": array([s.gpu.tensor_mhz if s.gpu else None for s in shares], pa.int32()),
        "held_rate": array([scaled(r.per_held_hour, s.scope.meter) for s, r in priced], RATE),
        "core_rate": array([scaled(r.per_core_hour, "cpu") for _, r in priced], RATE),
        "memory_rate": array([scaled(r.per_memory_byte_hour, "memory") for _, r in priced], RATE),
        "billing_rate": array([scaled(r.per_billing_hour, "") for _, r in priced], RATE),
        "is_job": array([share.scope.kind == "job" for share in shares], pa.bool_()),
    }
    return pa.table({name: table[name] for name in table.column_names} | extra)
