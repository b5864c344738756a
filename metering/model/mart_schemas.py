"""The tables derived from the facts, stored by cluster and UTC day.

Marts know no tenant, SKU or price. They carry a `scope_id`, which `attribution` resolves when a
question is asked, so a changed rule or price needs no rebuild.
"""

import pyarrow as pa

# One row per distinct combination of everything that a rule or price can depend on.
# Text is empty, not null, where it does not apply.
SCOPES = pa.schema(
    [
        ("scope_id", pa.int64()),  # A hash of the other columns.
        ("cluster", pa.string()),  # The cluster's name in the settings.
        ("kind", pa.string()),  # pod, claim, job, node, volume or meter.
        ("meter", pa.string()),  # gpu, storage, an operator's meter, or empty for CPU alone.
        ("namespace", pa.string()),  # The Kubernetes namespace; under vCluster, the host one.
        ("account", pa.string()),  # A Slurm account, or a jobs file's tenant.
        ("vcluster", pa.string()),  # The vCluster's name.
        ("virtual_namespace", pa.string()),  # The namespace inside the vCluster.
        ("model", pa.string()),  # A GPU model as its source spelled it, or a storage class.
        ("profile", pa.string()),  # A MIG profile or AMD partition mode.
        ("priority_class", pa.string()),  # The Kubernetes priority class.
        ("qos", pa.string()),  # The Slurm QOS.
        ("slurm_partition", pa.string()),  # The Slurm partition.
        ("labels", pa.string()),  # The labels that the settings name, as JSON keyed like pod:KEY.
    ]
)

_STRETCH = [
    ("day_at", pa.int64()),  # The start of the UTC day.
    ("scope_id", pa.int64()),  # Its row in scopes.
    ("allocation_id", pa.string()),  # The pod, job run, node, volume or meter.
    ("part", pa.int16()),  # Counts the kinds of GPU in one allocation, from 1.
    ("workload", pa.string()),  # The name its tenant knows it by.
    ("job", pa.string()),  # The job that the workload belongs to, or the workload itself.
    ("user_name", pa.string()),  # Who ran it, where the scheduler says.
    ("node", pa.string()),  # Where it ran. Null for a job on several nodes.
    # starting (bound, no container yet), running, down, or for a node or volume, unobserved.
    ("state", pa.string()),
    ("from_at", pa.int64()),  # The first second held.
    ("to_at", pa.int64()),  # The first second after the stretch.
    # What is held, as an exact fraction: devices (cards, MIG slices or vGPUs), bytes of storage,
    # or a meter's units per hour. The scope gives a device's share of a card.
    ("held_numerator", pa.int64()),
    ("held_denominator", pa.int64()),  # The denominator of that fraction.
    ("cpu_millicores", pa.int64()),  # The CPU requested, on part 1 only.
    ("memory_bytes", pa.int64()),  # The main memory requested, on part 1 only.
    ("estimated", pa.bool_()),  # Its end or its share of a card was inferred.
    # Slurm's billing units, on part 1 only. 0 for other work, and null where they are unknown.
    ("billing_units", pa.int64()),
]

# One row per allocation, part and stretch of a day in which nothing about it changed.
# Invoices are computed from this table alone.
HOLDINGS = pa.schema(
    [
        *_STRETCH,
        ("holder", pa.string()),  # What telemetry calls it: namespace/pod, or a Slurm job id.
        ("device_count", pa.int32()),  # How many devices it touches.
        ("is_shared", pa.bool_()),  # Others may be on the same devices.
        ("holds_node", pa.bool_()),  # All of its node's samples are its own, labelled or not.
        ("slices", pa.string()),  # With several parts, the MIG size that finds this one's samples.
        ("created_at", pa.int64()),  # When it entered the queue.
        ("started_at", pa.int64()),  # When it was bound to a node, or the job started.
        ("outcome", pa.string()),  # How it ended. Null except on the last stretch.
        ("restarts", pa.int32()),  # How often it was restarted; also on the last stretch only.
        # In words that a tenant can read. Null in marts that are older than these columns.
        ("start_source", pa.string()),  # What gave its start, like "kube-state-metrics".
        ("end_source", pa.string()),  # What gave its end, like "last seen".
        ("share_source", pa.string()),  # What gave its share of a card, like "HAMi request".
    ]
)

# Holdings cut at each UTC hour, with their activity. A holding without samples is not cut.
# Columns ending in `_ms` are device-milliseconds: the devices held, times the time.
ACTIVITY = pa.schema(
    [
        *_STRETCH,
        ("measured_ms", pa.int64()),  # Time with a known utilization.
        ("idle_ms", pa.int64()),  # Measured time under the idle threshold.
        ("all_idle_ms", pa.int64()),  # Time in which all of its devices were idle at once.
        ("parked_ms", pa.int64()),  # The part of all_idle_ms with GPU memory in use.
        ("utilization_permille", pa.int16()),  # Mean utilization in measured_ms, 0 to 1000.
        ("tensor_measured_ms", pa.int64()),  # Time with a known tensor activity.
        ("tensor_mhz", pa.int16()),  # Mean tensor activity times SM clock, in tensor_measured_ms.
        ("power_measured_ms", pa.int64()),  # Time with a known power.
        ("power_watts", pa.int16()),  # Mean power of a whole card, in power_measured_ms.
        ("peak_utilization_permille", pa.int16()),  # The highest of any device in any slot.
        ("peak_memory_mib", pa.int32()),  # The most memory in use on any device.
        ("busy_periods", pa.int16()),  # Bit n is set if a device worked in the hour's slot n.
        ("idle_periods", pa.int16()),  # Bit n is set if all its devices were idle in slot n.
        ("used_bytes", pa.int64()),  # For a volume, the mean of its used bytes.
        ("dram_permille", pa.int16()),  # Mean activity of the memory interface, in steps of 10.
        ("served_periods", pa.int16()),  # Bit n is set if it served tokens in slot n.
        # A slot spins if its GPUs were idle or ran a kernel with no sign of work, and not all idle.
        # Only the hour's spinning slots of the lowest power are kept.
        ("spin_periods", pa.int16()),  # Bit n is set if slot n spins.
        ("spin_ms", pa.int64()),  # Measured time in those slots.
        ("spin_idle_ms", pa.int64()),  # The part of spin_ms that was idle.
        ("spin_watts", pa.int16()),  # Their mean power, taking the highest spinning card of each.
        ("spin_signs", pa.int8()),  # How many confirm it, of profiling and a step that stood still.
    ]
)

# Activity summed by scope and day, which answers usage for whole days without reading workloads.
TOTALS = pa.schema(
    [
        ("day_at", pa.int64()),  # The start of the UTC day.
        ("scope_id", pa.int64()),  # Its row in scopes.
        ("is_starting", pa.bool_()),  # The time was before the first container started.
        ("held_denominator", pa.int64()),  # Divides held, down and estimated.
        ("held", pa.decimal128(38, 0)),  # Seconds times held_numerator, while not down.
        ("down", pa.float64()),  # Seconds times held_numerator, while down.
        ("estimated", pa.float64()),  # The part of held that is estimated.
        ("millicore_seconds", pa.decimal128(38, 0)),  # CPU requested times seconds.
        ("memory_kib_seconds", pa.decimal128(38, 0)),  # Memory requested times seconds.
        ("used_byte_seconds", pa.float64()),  # A volume's used bytes times seconds.
        ("measured_ms", pa.float64()),  # Device-milliseconds with a known utilization.
        ("idle_ms", pa.float64()),  # The part of measured_ms that was idle.
        ("utilization_sum", pa.float64()),  # utilization_permille times measured_ms.
        ("tensor_measured_ms", pa.float64()),  # Device-milliseconds with known tensor activity.
        ("tensor_sum", pa.float64()),  # tensor_mhz times tensor_measured_ms.
        ("watt_ms", pa.float64()),  # A card's watts times device-milliseconds.
        ("billing_seconds", pa.decimal128(38, 0)),  # Billing units times seconds, if all are known.
    ]
)

# One row per cause, node, namespace and stretch of a day in which the scheduler's records and
# telemetry disagree. The settings that settle a doubt are applied when it is read.
DOUBTS = pa.schema(
    [
        ("day_at", pa.int64()),  # The start of the UTC day.
        ("kind", pa.string()),  # The kind of doubt, like busy_unheld.
        ("cause", pa.string()),  # Which evidence raised it. It picks the message.
        ("node", pa.string()),  # Where it was. Null if the evidence does not say.
        ("namespace", pa.string()),  # The namespace of the pods that it is about, if any.
        ("scope_id", pa.int64()),  # The node or pod whose tenant decides whether it matters.
        ("holder", pa.string()),  # One pod or job that it is about, as an example.
        ("resource", pa.string()),  # The Kubernetes resource that is in doubt.
        ("model", pa.string()),  # The GPU model as its source spelled it.
        ("profile", pa.string()),  # The MIG profile or AMD partition mode.
        ("from_at", pa.int64()),  # The first second in doubt.
        ("to_at", pa.int64()),  # The first second after the stretch.
        ("device_ms", pa.int64()),  # The devices in doubt, times the milliseconds.
        ("node_devices", pa.float64()),  # How many cards the node was taken to have.
        ("details", pa.string()),  # JSON: further facts for the message.
    ]
)

SCHEMAS = {
    "scopes": SCOPES,
    "holdings": HOLDINGS,
    "activity": ACTIVITY,
    "totals": TOTALS,
    "doubts": DOUBTS,
}
