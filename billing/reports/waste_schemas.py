"""The summaries that `waste` reads. They know no tenant, price or threshold of waste.

Columns ending in `_ms` are device-milliseconds. A workload that began and finished within a day
or a block is settled if only its idleness or its small size could be a finding. It then has no
holding figures or idle pieces.
"""

import pyarrow as pa

_OF_A_JOB = [
    ("day_at", pa.int64()),  # The start of the UTC day.
    ("scope_id", pa.int64()),  # Its row in scopes.
    ("job", pa.string()),  # As in holdings.
    ("user_name", pa.string()),  # As in holdings.
]
_OF_A_WORKLOAD = [
    *_OF_A_JOB,
    ("workload_key", pa.uint64()),  # A hash of its allocation_id.
    ("part", pa.int16()),  # As in holdings.
]

# One row per holding of GPUs or storage, with the sums of its activity.
HOLDING_FIGURES = pa.schema(
    [
        *_OF_A_WORKLOAD,
        ("allocation_id", pa.string()),  # As in holdings.
        ("workload", pa.string()),  # As in holdings.
        ("from_at", pa.int64()),  # The first second held.
        ("to_at", pa.int64()),  # The first second after the holding.
        ("started_at", pa.int64()),  # When it was bound to a node, or the job started.
        ("has_finished", pa.bool_()),  # It ended with an outcome.
        ("is_notebook", pa.bool_()),  # It has the labels of a notebook.
        ("is_suspect", pa.bool_()),  # It shows some sign of waste, however slight.
        ("devices", pa.float64()),  # How many it held. Null for a volume, or while down.
        ("volume_bytes", pa.int64()),  # The size of a volume.
        ("measured_ms", pa.int64()),  # Time with a known utilization.
        ("all_idle_ms", pa.int64()),  # Time in which all of its devices were idle at once.
        ("lopsided_ms", pa.int64()),  # Working time with most of a device idle, on average.
        ("has_hung", pa.bool_()),  # It read as busy and did no work, for some time.
        ("busy_at", pa.int64()),  # The start of its last row of activity that read as busy.
        ("worked_at", pa.int64()),  # The start of its last slot that was busy and not hung.
        ("measured_until_at", pa.int64()),  # The end of its last measured slot.
        ("peak_permille", pa.int16()),  # The highest utilization of any device in any slot.
        ("peak_mib", pa.int32()),  # The most memory in use on any device.
        ("lacks_memory", pa.bool_()),  # Some measured hour has no reading of memory.
        ("uneven_from_at", pa.int64()),  # The start of the hours with idle GPUs beside busy ones.
        ("uneven_to_at", pa.int64()),  # The end of those hours.
        ("uneven_ms", pa.int64()),  # The working time in those hours.
        ("idle_beside_ms", pa.int64()),  # The idle GPUs' part of uneven_ms.
        ("in_use_from_at", pa.int64()),  # The start of the hours that were not wholly idle.
        ("in_use_to_at", pa.int64()),  # The end of those hours.
    ]
)

# One row per holding and spell in which all of its GPUs were idle. In an hour in which its job
# also had GPUs in another scope, each piece has a row of its own, to be compared with job hours.
IDLE_PIECES = pa.schema(
    [
        *_OF_A_WORKLOAD,
        ("devices", pa.float64()),  # How many it held.
        ("after_at", pa.int64()),  # The start of the holding's last busy row before it, if any.
        ("from_at", pa.int64()),  # The first second of the piece.
        ("until_at", pa.int64()),  # Its end. Null if the row only marks that work began.
        ("ms", pa.int64()),  # The idle time. Under zero if work began within a busy slot.
        ("starting_ms", pa.int64()),  # The part of it before the first container started.
        ("parked_ms", pa.float64()),  # The part of it with GPU memory in use.
        ("job_work_ms", pa.float64()),  # The part of it in which other pods of the job worked.
        ("job_hung_ms", pa.float64()),  # The part of it in which other pods of the job hung.
        ("served_at", pa.int64()),  # The end of its last slot with tokens.
        ("memory_mib", pa.int32()),  # The most memory in use on any device.
        ("job_key", pa.uint64()),  # For a piece with a row of its own, a hash of its job.
        ("hour_at", pa.int64()),  # For such a piece, the start of its hour.
        ("slots", pa.int32()),  # For such a piece, bit n is set if it has the hour's slot n.
    ]
)

# One row per settled workload and spell in which all of its GPUs were idle, however short. One
# that idled for under five minutes in all has none. One that fits a MIG slice has a row for its
# time in use, with the cause `fits_mig`.
SETTLED_SPELLS = pa.schema(
    [
        *_OF_A_WORKLOAD,
        ("allocation_id", pa.string()),  # As in holdings.
        ("workload", pa.string()),  # As in holdings.
        ("is_notebook", pa.bool_()),  # It has the labels of a notebook.
        ("started_at", pa.int64()),  # When it was bound to a node, or the job started.
        ("to_at", pa.int64()),  # When it finished.
        ("measured_until_at", pa.int64()),  # The end of its last measured slot.
        ("devices", pa.float64()),  # The most that it held.
        ("idle_seconds", pa.float64()),  # All of the workload's idle time.
        ("light_seconds", pa.float64()),  # Its measured time, if it worked lightly on one card.
        ("cause", pa.string()),  # The kind of finding, unless thresholds make it a slow start.
        ("is_lone", pa.bool_()),  # No other row can be part of the same finding.
        ("is_first", pa.bool_()),  # The workload began with it.
        ("is_pause", pa.bool_()),  # It lies between two spells of work.
        ("has_ended", pa.bool_()),  # Work followed it.
        ("since_at", pa.int64()),  # The first second of the spell.
        ("until_at", pa.int64()),  # The first second after it.
        ("seconds", pa.float64()),  # Its measured length.
        ("starting_seconds", pa.float64()),  # The part of it before the first container started.
        ("ms", pa.int64()),  # Its length for all the devices.
        ("served_at", pa.int64()),  # The end of its last slot with tokens.
        ("memory_mib", pa.int32()),  # The most memory in use on any device.
        ("peak_permille", pa.int16()),  # For `fits_mig`, its highest utilization.
        ("slice_rank", pa.int32()),  # For `fits_mig`, the smallest slice that it fits.
    ]
)

# One row per holding and spell in which its GPUs read as busy and did no work.
HUNG_PIECES = pa.schema(
    [
        *_OF_A_WORKLOAD,
        ("after_at", pa.int64()),  # The start of the holding's last slot of work before it, if any.
        ("since_at", pa.int64()),  # The start of its first hung slot.
        ("until_at", pa.int64()),  # The end of its last hung slot.
        ("seconds", pa.int32()),  # The time in its hung slots.
        ("ms", pa.int64()),  # That time for all its devices.
        ("watt_sum", pa.int32()),  # The sum of the power in those slots.
        ("watt_count", pa.int32()),  # How many of them have a known power.
    ]
)

# One row per scope, user, job and hour in which the job idled and had GPUs in several scopes.
JOB_HOURS = pa.schema(
    [
        *_OF_A_JOB,
        ("job_key", pa.uint64()),  # A hash of the job.
        ("hour_at", pa.int64()),  # The start of the hour.
        ("work_periods", pa.int32()),  # Bit n is set if one of its GPUs worked in slot n.
        ("hung_periods", pa.int32()),  # Bit n is set if one of its pods hung in slot n.
    ]
)

# One row per holding and unbroken run of measured time. They split a spell between time steps.
MEASURED_RUNS = pa.schema(
    [
        *_OF_A_WORKLOAD,
        ("from_at", pa.int64()),  # The first second of the run.
        ("to_at", pa.int64()),  # The first second after it.
        ("weight", pa.int64()),  # The device-milliseconds measured in each second.
    ]
)

SCHEMAS = {
    "holding_figures": HOLDING_FIGURES,
    "idle_pieces": IDLE_PIECES,
    "settled_spells": SETTLED_SPELLS,
    "hung_pieces": HUNG_PIECES,
    "job_hours": JOB_HOURS,
    "measured_runs": MEASURED_RUNS,
}
