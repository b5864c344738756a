"""Builds the marts of some days of one cluster. It only writes files, so any worker can run it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from gpuledger.core.times import DAY
from gpuledger.metering.marts import measuring
from gpuledger.metering.marts.doubts import gpu_scopes
from gpuledger.metering.marts.eras import Era, era_table
from gpuledger.metering.marts.known_models import known_models
from gpuledger.metering.model import facts, mart_schemas
from gpuledger.metering.model.gpus.table import GpuTable
from gpuledger.metering.model.partitions import by_day, conform, integers
from gpuledger.metering.store.lake import File
from gpuledger.metering.store.shared_files import DayRows, write_days
from gpuledger.metering.store.workers import thread_pool
from gpuledger.metering.store.workspace import Workspace
from gpuledger.sql import arrow
from gpuledger.sql.models import picked
from gpuledger.sql.session import Copied, Session, result_of


class Options(NamedTuple):
    """The settings that every day's marts depend on. None of them changes a held quantity."""

    label_keys: tuple[str, ...]
    meters_nodes: bool
    idle_below_permille: int
    user_places: tuple[tuple[str, str], ...]


class Day(NamedTuple):
    cluster: str
    day_at: int
    horizon_at: int
    files: tuple[File, ...]
    eras: Sequence[Era]
    inputs: str
    last_build: measuring.LastBuild | None = None


def build(workspace: Workspace, options: Options, days: Sequence[Day]) -> list[File]:
    files = list(dict.fromkeys(file for day in days for file in day.files))
    inputs = _inputs(workspace, options, days, files)
    last_builds = [day.last_build for day in days if day.last_build]
    with workspace.session() as session, thread_pool(2) as aside:
        inputs["known_models"] = _known_models(session, inputs, days)
        scopes = _write(workspace, "scopes", days, _result(session, "mart_scopes", inputs))
        holdings = _write(workspace, "holdings", days, _result(session, "mart_holdings", inputs))
        found = None
        if _may_have_doubts(session, inputs, files):
            inputs["holdings"] = workspace.parquet("holdings", holdings)
            inputs["gpu_scopes"] = Copied(gpu_scopes(workspace.lake, scopes, GpuTable()))
            # Beside the activity: a day has too few holdings for DuckDB to use a second core.
            found = aside.submit(_result, session, "mart_doubts", inputs)
        rows = measuring.activity(
            workspace, [*files, *holdings], last_builds, options.idle_below_permille
        )
        writing = aside.submit(_write, workspace, "activity", days, rows)
        totals = _totals(workspace, days, scopes, conform(rows, mart_schemas.ACTIVITY))
        activity = writing.result()
        rows = found.result() if found else arrow.empty(mart_schemas.DOUBTS)
    doubts = _write(workspace, "doubts", days, rows)
    return [*scopes, *holdings, *activity, *doubts, *totals]


def _inputs(
    workspace: Workspace, options: Options, days: Sequence[Day], files: Sequence[File]
) -> dict[str, object]:
    stored = {
        name: workspace.parquet(name, [file for file in files if file.table_name == name])
        for name in facts.SCHEMAS
    }
    pairs = {(d.day_at, f.day_at) for d in days for f in d.files if f.table_name == "states"}
    return stored | {
        "days": integers(day_at=[day.day_at for day in days]),
        "state_days": integers(day_at=[p[0] for p in pairs], state_day_at=[p[1] for p in pairs]),
        "eras": Copied(era_table([era for day in days for era in day.eras])),
        "cluster": days[0].cluster,
        "horizon_at": days[0].horizon_at,
        "label_keys": list(options.label_keys),
        "meters_nodes": options.meters_nodes,
        "user_places": [list(place) for place in options.user_places],
        "idle_below_permille": options.idle_below_permille,
    }


def _result(session: Session, model: str, inputs: Mapping[str, object]) -> pa.Table:
    return session.table(model, **picked(model, inputs))


def _known_models(session: Session, inputs: Mapping[str, object], days: Sequence[Day]) -> Copied:
    names = _result(session, "stg_model_names", inputs)["name"].to_pylist()
    names += [one["model"] for day in days for era in day.eras for one in era.values]
    return Copied(known_models(filter(None, names)))


def _may_have_doubts(session: Session, inputs: Mapping[str, object], files: Sequence[File]) -> bool:
    """Only samples and states can dispute a holding. Without them, only its share is in doubt."""
    if any(file.table_name in ("samples", "states") for file in files):
        return True
    return bool(session.table("int_share_doubts", 1, **picked("int_share_doubts", inputs)))


def _totals(
    workspace: Workspace, days: Sequence[Day], scopes: list[File], activity: pa.Table
) -> list[File]:
    starts = [day.day_at for day in days]
    ends = [day_at + DAY for day_at in starts]
    steps = integers(step_id=starts, day_at=starts, from_at=starts, to_at=ends)
    shares = result_of("stg_whole_shares", scopes=workspace.parquet("scopes", scopes), steps=steps)
    with workspace.session() as session:
        rows = session.table(
            "mart_totals",
            activity=activity,
            shares=shares,
            steps=steps,
            dimensions=["starting"],
            bills_starting=True,
            only_workload=None,
            only_workload_id=None,
            only_job=None,
            only_user=None,
            only_node=None,
        )
        return _write(workspace, "totals", days, rows)


def _write(
    workspace: Workspace, table_name: str, days: Sequence[Day], found: pa.Table
) -> list[File]:
    schema = mart_schemas.SCHEMAS[table_name]
    # A day with nothing in it still gets an entry, which records that it was built.
    rows = dict.fromkeys((day.day_at for day in days), arrow.empty(schema))
    rows.update(by_day(found.to_reader(), schema))
    inputs = {day.day_at: day.inputs for day in days}
    built = (DayRows(day_at, own, inputs[day_at]) for day_at, own in rows.items())
    return list(write_days(workspace.lake, table_name, days[0].cluster, built))
