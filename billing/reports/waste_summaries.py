"""Stores what `waste` needs of finished days, and offers a question's time to the waste models.

A share reads the stored summaries for the whole blocks and days that it covers. The rest of its
time, like today or a day that a price cuts, is summed from the marts by the models that made them.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cache
from typing import Any

import pyarrow as pa

from gpuledger.billing.reports.inputs import OWNERS, Inputs, table
from gpuledger.billing.reports.settings import ReportSettings
from gpuledger.billing.reports.waste_schemas import SCHEMAS
from gpuledger.billing.reports.waste_slices import SLICES, priced_slices, slices_of
from gpuledger.core.times import DAY, SLOT, Span, subtract, union
from gpuledger.metering.marts import summaries
from gpuledger.metering.marts.summaries import Piece, Summary
from gpuledger.metering.model.gpus.models import MODELS
from gpuledger.metering.model.gpus.settings import GpuModelOverride
from gpuledger.metering.model.gpus.table import GpuTable
from gpuledger.metering.model.partitions import conform
from gpuledger.metering.query.activity import activity_table
from gpuledger.metering.query.blocks import fewest_periods
from gpuledger.metering.query.picking import Picked
from gpuledger.metering.query.scopes import SHARES
from gpuledger.metering.store.lake import SUMMARY_PREFIX, File
from gpuledger.sql import arrow, models
from gpuledger.sql.session import Copied, Parquet, Sifted, Table, result_from

_VERSION = 5
_READS = ("scopes", "holdings", "activity", "allocations")
_OF_A_DAY = {
    "holding_figures": "int_holding_figures",
    "idle_pieces": "day_idle_pieces",
    "hung_pieces": "int_hung_pieces",
    "job_hours": "day_job_hours",
    "measured_runs": "int_measured_runs",
}
_BLOCK, _GROUP_ROWS = "_block", 4096
_SHARE_ID = pa.field("share_id", pa.int32())
Window = tuple[int, int, int, int, str]
"""A row of `SHARES`, for a part of the share's time."""


def all_summaries(settings: ReportSettings) -> list[Summary]:
    # What a GPU draws when idle tells a hang from work.
    values = {
        "bills_starting": settings.bill_from == "bound",
        "gpu_models": [one.model_dump_json(exclude_unset=True) for one in settings.gpu_models],
        "built_in_models": _built_in_models(),
    }
    days = tuple(
        Summary(name, _VERSION, schema, _READS, _of_day, values, _GROUP_ROWS)
        for name, schema in SCHEMAS.items()
    )
    block = days[0]._replace(reads=("scopes",), compute=_of_block, is_of_blocks=True, parts=days)
    return [*days, *(block._replace(name=day.name + _BLOCK, schema=day.schema) for day in days)]


def offered(inputs: Inputs, picked: Picked) -> dict[str, object]:
    """The inputs of the `stg_` models of waste."""
    files = summaries.stored_files(inputs.snapshot, all_summaries(inputs.settings), inputs.span)
    stored, rest = _windows(inputs, [day for day in files if day[1].seconds == DAY])
    given = picked.values() | {
        "owners": inputs.owners(),
        "mig_slices": Copied(table(SLICES, priced_slices(inputs))),
        "stored_shares": Copied(table(SHARES, stored)),
    }
    days = _days(inputs, stored)
    needed = [key for key in files if key[1].seconds > DAY or (key[0], key[1].from_at) in days]
    periods = fewest_periods(inputs.snapshot, inputs.shares, needed)
    wanted = [(file, scope_ids) for period, scope_ids in periods.items() for file in files[period]]
    marts = given | _marts(inputs, rest, picked) if rest else None
    for name, schema in SCHEMAS.items():
        own = [(file, ids) for file, ids in wanted if _name_of(file) == name and file.row_count]
        paths = [inputs.store.lake.local(file) for file, _ in own]
        given[f"stored_{name}"] = Sifted(Parquet(paths, schema), [ids for _, ids in own])
        # A workload is settled only as it is stored, since that takes the whole of its day.
        if marts is None or name == "settled_spells":
            given[f"summed_{name}"] = _none(name)
        else:
            given[f"summed_{name}"] = result_from(f"int_{name}", marts)
    return given


def _name_of(file: File) -> str:
    return file.table_name.removeprefix(SUMMARY_PREFIX).removesuffix(_BLOCK)


def _none(name: str) -> pa.Table:
    return arrow.empty(SCHEMAS[name].append(_SHARE_ID))


def _windows(inputs: Inputs, days: Sequence[tuple[str, Span]]) -> tuple[list[Window], list[Window]]:
    """The shares' time on whole days that are stored, and the rest of it."""
    by_cluster = defaultdict(list)
    for cluster, day in days:
        by_cluster[cluster].append(day)

    @cache
    def parts(cluster: str, span: Span) -> tuple[list[Span], list[Span]]:
        whole = union(day for day in by_cluster[cluster] if day.clip(span) == day)
        held = union(file.span for file in inputs.snapshot.files("holdings", span, cluster))
        return whole, [left for some in held for left in subtract(some.clip(span), whole)]

    found: tuple[list[Window], list[Window]] = ([], [])
    for share_id, share in enumerate(inputs.shares):
        scope = share.scope
        for windows, spans in zip(found, parts(scope.cluster, share.span), strict=True):
            windows += [(share_id, scope.scope_id, *span, scope.meter) for span in spans]
    return found


def _days(inputs: Inputs, windows: Sequence[Window]) -> set[tuple[str, int]]:
    spans = {(inputs.shares[one[0]].scope.cluster, Span(*one[2:4])) for one in windows}
    return {(cluster, at) for cluster, span in spans for at in range(*span.widen(DAY), DAY)}


def _marts(inputs: Inputs, windows: Sequence[Window], picked: Picked) -> dict[str, object]:
    store, settings, snapshot, span, shares, _ = inputs
    days = _days(inputs, windows)

    def files(table_name: str) -> list[File]:
        return [f for f in snapshot.files(table_name, span) if (f.cluster, f.day_at) in days]

    activity = activity_table(store, snapshot, settings, span, shares, files("activity"))
    return {
        "shares": Copied(table(SHARES, windows)),
        "bills_starting": settings.bill_from == "bound",
        "holdings": picked.holdings(store.parquet("holdings", files("holdings"))),
        "activity": picked.activity(activity),
        "allocations": store.parquet("allocations", files("allocations")),
    }


def _of_day(piece: Piece) -> dict[str, pa.Table]:
    at_hand = _standing_alone(piece)
    marts = at_hand | {table_name: piece.table(table_name) for table_name in _READS}
    marts |= {"shares": at_hand["stored_shares"], "bills_starting": piece.values["bills_starting"]}
    tables: dict[str, Table] = {"settled_spells": arrow.empty(SCHEMAS["settled_spells"])}
    with piece.workspace.session() as session:
        for name, model in _OF_A_DAY.items():
            rows = session.table(model, **models.picked(model, marts))
            tables[name] = Copied(conform(rows, SCHEMAS[name]))
    return _settled(piece, at_hand, tables)


def _of_block(piece: Piece) -> dict[str, pa.Table]:
    tables: dict[str, Table] = {}
    for name, schema in SCHEMAS.items():
        own = (file for file in piece.files if file.is_summary and _name_of(file) == name)
        tables[name] = Parquet([piece.workspace.lake.local(file) for file in own], schema)
    settled = _settled(piece, _standing_alone(piece), tables)
    return {name + _BLOCK: rows for name, rows in settled.items()}


def _settled(
    piece: Piece, at_hand: Mapping[str, object], tables: Mapping[str, Table]
) -> dict[str, pa.Table]:
    """The same tables, with those workloads settled that lie within the piece."""
    given = dict(at_hand) | {"from_at": piece.spans[0].from_at}
    for name, rows in tables.items():
        given |= {f"stored_{name}": rows, f"summed_{name}": _none(name)}
    with piece.workspace.session() as session:
        return {
            name: session.table(f"summary_{name}", **models.picked(f"summary_{name}", given))
            for name in SCHEMAS
        }


def _standing_alone(piece: Piece) -> dict[str, object]:
    """Each scope stands as a share and its own owner, under the lowest thresholds."""
    (span,), scopes = piece.spans, list(_scopes(piece))
    slices = [(one["share_id"], *smaller, None) for one in scopes for smaller in one["slices"]]
    shares = [one | span._asdict() for one in scopes]
    return {
        "stored_shares": Copied(pa.Table.from_pylist(shares, SHARES)),
        "owners": Copied(pa.Table.from_pylist(scopes, OWNERS)),
        "mig_slices": Copied(table(SLICES, slices)),
        **Picked().values(),
        **dict.fromkeys(("idle_seconds", "slow_start_seconds"), SLOT),
    }


def _scopes(piece: Piece) -> Iterator[dict[str, Any]]:
    overrides: Any = piece.values["gpu_models"]
    gpus = GpuTable([GpuModelOverride.model_validate_json(one) for one in overrides])
    files = [file for file in piece.files if file.table_name == "scopes"]
    rows = (row for file in files for row in piece.workspace.lake.read(file).to_pylist())
    for share_id, scope in enumerate({row["scope_id"]: row for row in rows}.values()):
        gpu = gpus.identify(scope["model"], scope["profile"])
        yield scope | {
            "share_id": share_id,
            "owner_id": share_id,
            "rate": Decimal(1),
            "host_namespace": scope["namespace"],
            "cards": float(gpu.card_share),
            "idle_watts": gpu.idle_watts,
            "is_idle_measured": gpu.is_idle_measured,
            "slices": slices_of(gpus, gpu, scope["kind"]),
        }


@cache
def _built_in_models() -> str:
    return hashlib.sha256(repr(MODELS).encode()).hexdigest()
