"""Joins samples to holdings for the activity mart, in only the hours that changed.

The other hours are taken from the day's last build. Holdings are always built whole, so what is
kept is only what telemetry measured, and never what is billed.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from gpuledger.core.errors import StoreFault
from gpuledger.core.times import HOUR, Span
from gpuledger.metering.model.mart_schemas import ACTIVITY
from gpuledger.metering.model.partitions import day_span, integers, texts
from gpuledger.metering.store.lake import File, Lake, digest
from gpuledger.metering.store.workspace import Workspace
from gpuledger.sql.models import picked
from gpuledger.sql.session import Copied, Parquet, Stacked, Table, result_from

_NONE_CONTINUED = integers(holding_id=[], changed_from_at=[], changed_to_at=[])
# The columns of int_measured_steps.
_STEPS = pa.schema(
    [("holding_id", pa.int32()), ("step_at", pa.int64()), ("has_busy_tensor", pa.bool_())]
    + [
        one
        for one in list(ACTIVITY)[ACTIVITY.names.index("measured_ms") :]
        if one.name != "used_bytes"
    ]
)


class LastBuild(NamedTuple):
    """A day's marts as they were before its facts changed."""

    day_at: int
    files: Sequence[File]
    """Its holdings and activity, and the readings that they were built from."""
    resampled: Span
    """Outside it, the day's samples are as they were."""


def windows(spans: Sequence[Span]) -> pa.Table:
    """The input of `mart_activity` that says which time is wanted. None may cross midnight."""
    return integers(from_at=[span.from_at for span in spans], to_at=[span.to_at for span in spans])


def activity(
    workspace: Workspace,
    files: Sequence[File],
    last_builds: Sequence[LastBuild],
    idle_below_permille: int,
) -> pa.Table:
    """The activity of some days. `files` has their facts and their new holdings."""
    holdings = _table(workspace, "holdings", files)
    inputs = {
        "holdings": holdings,
        "all_holdings": holdings,
        "readings": _table(workspace, "readings", files),
        "windows": windows([day_span(f.day_at) for f in files if f.table_name == "holdings"]),
        "idle_below_permille": idle_below_permille,
        "grain_seconds": HOUR,
    }
    if sound := [one for one in last_builds if _is_sound(workspace.lake, one)]:
        inputs |= _last_inputs(workspace, sound)
        return _continued(workspace, files, inputs, texts(allocation_id=[]))
    return afresh(workspace, _table(workspace, "samples", files), inputs)


def afresh(workspace: Workspace, samples: Parquet, given: Mapping[str, object]) -> pa.Table:
    """Activity with nothing kept. `given` has the other inputs of `int_measured_steps`."""
    inputs = {**given, "samples": samples, "continued": _NONE_CONTINUED}
    steps: Table = (
        result_from("int_measured_steps", inputs) if samples.paths else Parquet([], _STEPS)
    )
    with workspace.session() as session:
        return session.table(
            "mart_activity", **picked("mart_activity", inputs | {"measured_steps": steps})
        )


def _continued(
    workspace: Workspace, files: Sequence[File], given: Mapping[str, object], unsure: pa.Table
) -> pa.Table:
    """`unsure` names allocations to measure whole. A second round therefore finds no more."""
    inputs = {**given, "unsure": unsure}
    inputs["continued"] = result_from("int_continued_holdings", inputs)
    with workspace.session() as session:
        rows = session.rows("stg_unmeasured_hours", **picked("stg_unmeasured_hours", inputs))
        hours = [Span(row["hour_at"], row["hour_at"] + HOUR) for row in rows]
        wanted = [file for file in files if any(file.span.clip(hour).seconds for hour in hours)]
        inputs["samples"] = _table(workspace, "samples", wanted)
        found = session.table("int_unsure_holdings", **picked("int_unsure_holdings", inputs))
        if not found:
            steps = [
                result_from(model, inputs) for model in ("int_measured_steps", "int_kept_steps")
            ]
            inputs["measured_steps"] = Stacked(steps)
            return session.table("mart_activity", **picked("mart_activity", inputs))
    return _continued(workspace, files, given, pa.concat_tables([unsure, found]))


def _is_sound(lake: Lake, build: LastBuild) -> bool:
    """A changed file may still parse, and what was kept of it would then pass for sound."""
    try:
        return all(digest(lake.local(file)) == file.stored_sha256 for file in build.files)
    except (OSError, StoreFault):
        return False


def _last_inputs(workspace: Workspace, builds: Sequence[LastBuild]) -> dict[str, object]:
    files = [file for build in builds for file in build.files]
    holdings, readings = (_table(workspace, name, files) for name in ("holdings", "readings"))
    with workspace.session() as session:
        progress = session.table("int_progress", all_holdings=holdings, readings=readings)
    resampled = integers(
        day_at=[build.day_at for build in builds],
        from_at=[build.resampled.from_at for build in builds],
        to_at=[build.resampled.to_at for build in builds],
    )
    return {
        "old_holdings": holdings,
        "old_activity": _table(workspace, "activity", files),
        "old_progress": progress,
        "resampled": Copied(resampled),
    }


def _table(workspace: Workspace, table_name: str, files: Sequence[File]) -> Parquet:
    return workspace.parquet(table_name, [file for file in files if file.table_name == table_name])
