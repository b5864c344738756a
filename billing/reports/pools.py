"""The fleet's load and its prices, for `capacity` and `stranded`.

Finished days are read from their stored sums. The same models sum the other days when asked.
"""

from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import pairwise

import pyarrow as pa

from gpuledger.billing.reports import fleet_summaries
from gpuledger.billing.reports.inputs import Inputs, gather, table
from gpuledger.billing.reports.pool_members import UNITS_PER_CARD, Members, Pool, counts, nicknames
from gpuledger.billing.reports.report import ReportRun
from gpuledger.billing.reports.showback import price_book
from gpuledger.billing.reports.silent_nodes import Silences, with_silent_nodes
from gpuledger.core.times import DAY, Span, Step, steps
from gpuledger.metering.marts import summaries
from gpuledger.metering.model.partitions import day_span
from gpuledger.metering.query import dimensions
from gpuledger.metering.query.attribution import ON_DEMAND, Share, attribution_of
from gpuledger.metering.query.rates import RATE, scaled
from gpuledger.metering.query.scopes import scopes_in
from gpuledger.metering.store.lake import File
from gpuledger.sql.session import Copied, Parquet, Stacked, Table

_WINDOWS = pa.schema(dict.fromkeys(("day_at", "from_at", "to_at"), pa.int64()))
_STEPS = pa.schema(
    dict.fromkeys(("pool_id", "day_at", "from_at", "to_at", "step_at"), pa.int64())
    | {"step": pa.string(), "rate": RATE}
)
_Piece = tuple[Span, int, str | None]
"""A part of a step, with the step's start and name."""


def pool_inputs(run: ReportRun, by_node: bool) -> dict[str, object]:
    """The inputs of `report_capacity` and `report_stranded`."""
    inputs, silences = with_silent_nodes(run, gather(run, counts))
    members = Members(inputs.shares, attribution_of(run.settings).gpus)
    pieces = _pieces(inputs, run.question.step)
    priced = [
        (pool_id, part.from_at // DAY * DAY, part.from_at, part.to_at, step_at, name, rate)
        for pool, pool_id in members.pool_ids.items()
        for (part, step_at, name), rate in _priced(inputs, members.examples[pool], pool, pieces)
    ]
    edges = sorted({at for row in priced for at in row[2:4]})
    summary = fleet_summaries.loads(run.settings, by_node)
    # One tenant's pools leave out the others' nodes and pods, which stored sums include.
    is_whole = run.question.tenant is None and run.question.seen_by is None
    stored = _stored(inputs, summary, members, silences, edges) if is_whole else {}
    paths = [run.store.lake.local(file) for file in stored.values()]
    sums: Table = Parquet(paths, summary.schema, [cluster for cluster, _ in stored])
    files = inputs.snapshot.files("holdings", inputs.span)
    rest = [file for file in files if (file.cluster, file.day_at) not in stored]
    if rest or silences.spans:
        holdings = silences.added_to(inputs, run.store.parquet("holdings", rest))
        windows = table(_WINDOWS, [(a // DAY * DAY, a, b) for a, b in pairwise(edges)])
        summed = fleet_summaries.load_sums(members, holdings, Copied(windows), by_node)
        sums = Stacked([sums, summed]) if stored else summed
    return {
        "pools": members.pools,
        "units_per_card": UNITS_PER_CARD,
        "sums": sums,
        "pool_steps": Copied(table(_STEPS, priced)),
    }


def _stored(
    inputs: Inputs,
    summary: summaries.Summary,
    members: Members,
    silences: Silences,
    edges: Collection[int],
) -> dict[tuple[str, int], File]:
    """By cluster and day, the stored sums that say what summing the holdings again would."""
    grain = fleet_summaries.grain_seconds(inputs.settings)
    cut = {at // DAY * DAY for at in edges if at % grain}
    snapshot, gpus = inputs.snapshot, attribution_of(inputs.settings).gpus
    agreeing: dict[tuple[str, ...], bool] = {}

    def fits(cluster: str, day_at: int) -> bool:
        files = snapshot.files("scopes", day_span(day_at), cluster)
        if (key := (cluster, *(file.sha256 for file in files))) not in agreeing:
            scopes = (one for file in files for one in scopes_in(inputs.store.lake, file).values())
            agreeing[key] = members.agree_with(cluster, nicknames(scopes, gpus))
        return agreeing[key] and day_at not in cut and not silences.touch(cluster, day_at)

    days = summaries.stored_files(snapshot, [summary], inputs.span)
    found = {(file.cluster, file.day_at): file for (file,) in days.values()}
    return {day: file for day, file in found.items() if fits(*day)}


def _pieces(inputs: Inputs, step: Step | None) -> list[_Piece]:
    """Steps cut at UTC midnight."""
    span, calendar = inputs.span, (inputs.settings.zone, inputs.settings.fiscal_year_first_month)
    return [
        (piece, whole.from_at, step and dimensions.step_name(whole.from_at, step, *calendar))
        for whole in (steps(span, step, *calendar) if step else [span])
        for piece in whole.clip(span).cut(DAY)
    ]


def _priced(
    inputs: Inputs, example: Share, pool: Pool, pieces: list[_Piece]
) -> Iterator[tuple[_Piece, Decimal | None]]:
    """The pieces at the general on-demand price of a whole card."""
    gpu = attribution_of(inputs.settings).gpus.identify(pool[1])
    card = Share(example.scope, inputs.span, None, pool[1], gpu, ON_DEMAND)
    for span, rates in price_book(inputs.settings).rates(card):
        rate = scaled(rates.per_held_hour, "gpu")
        for piece, step_at, name in pieces:
            if (part := piece.clip(span)).seconds:
                yield (part, step_at, name), rate
