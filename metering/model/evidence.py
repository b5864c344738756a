"""The tables that a close freezes, so that its invoices can be explained and verified for good."""

import pyarrow as pa

# One row per holding and tenant's month that it was billed in, clipped to that month.
# Version 0.1.0 stored these rows, one file for each close. Later closes store the next four tables,
# from which the same rows follow. None of the five is ever rebuilt or pruned.
EVIDENCE = pa.schema(
    [
        ("tenant", pa.string()),  # Whom it was billed to. A shared cost's pool starts with a space.
        ("period", pa.string()),  # The billing month, like 2026-09.
        ("product", pa.int32()),  # Its position among the products of that month's rating.
        ("cluster", pa.string()),  # Where it ran.
        ("namespace", pa.string()),  # The namespace its tenant knows, or else the account.
        ("allocation_id", pa.string()),  # The pod, job run, node, volume or meter.
        ("part", pa.int16()),  # As in holdings; 0 for a node less the pods that were billed.
        ("workload", pa.string()),  # The name its tenant knows it by.
        ("job", pa.string()),  # The job that the workload belongs to, or the workload itself.
        ("user_name", pa.string()),  # Who ran it, where the scheduler says.
        ("node", pa.string()),  # Where it ran. Null for a job on several nodes.
        ("state", pa.string()),  # As in holdings. Time that is down is kept, and not charged.
        ("from_at", pa.int64()),  # The first second held.
        ("to_at", pa.int64()),  # The first second no longer held.
        ("held_numerator", pa.int64()),  # What is held, as an exact fraction, as in holdings.
        ("held_denominator", pa.int64()),  # The denominator of that fraction.
        ("cpu_millicores", pa.int64()),  # The CPU requested; 0 if none, and on parts after 1.
        ("memory_bytes", pa.int64()),  # The main memory requested, on part 1 only.
        ("estimated", pa.bool_()),  # Its end or its share of a card was inferred.
        ("billing_units", pa.int64()),  # Slurm's billing units, as in holdings.
        ("child", pa.string()),  # On a consolidated invoice, the descendant that held it.
        ("start_source", pa.string()),  # As in holdings. Null in evidence of format 1.
        ("end_source", pa.string()),  # As in holdings.
        ("share_source", pa.string()),  # As in holdings.
    ]
)

# One row per file that a close's evidence consists of. The catalog names this list.
EVIDENCE_FILES = pa.schema(
    [
        ("path", pa.string()),  # A file of one of the next three tables.
    ]
)

# One row per scope and span whose holdings a close billed to a tenant's month.
EVIDENCE_SHARES = pa.schema(
    [
        ("tenant", pa.string()),  # As in evidence.
        ("period", pa.string()),  # As in evidence.
        ("product", pa.int32()),  # As in evidence.
        ("cluster", pa.string()),  # As in evidence.
        ("namespace", pa.string()),  # As in evidence.
        ("child", pa.string()),  # As in evidence.
        ("bills_starting", pa.bool_()),  # Time before the first container started was billed.
        ("scope_id", pa.int64()),  # The scope of the holdings.
        ("from_at", pa.int64()),  # The first second billed.
        ("to_at", pa.int64()),  # The first second no longer billed.
    ]
)

# One row per dedicated node and stretch of time, if another month was billed for pods on that node.
EVIDENCE_PAID_CARDS = pa.schema(
    [
        ("tenant", pa.string()),  # Whom the node was billed to, less these cards.
        ("period", pa.string()),  # The billing month.
        ("cluster", pa.string()),  # The node's cluster.
        ("allocation_id", pa.string()),  # The node.
        ("from_at", pa.int64()),  # The first second of the stretch.
        ("to_at", pa.int64()),  # The first second after it.
        ("numerator", pa.int64()),  # The cards that the pods held, as an exact fraction.
        ("denominator", pa.int64()),  # The denominator of that fraction.
    ]
)

# Copies of the holdings that closes billed from, one file for each day. These columns are read.
EVIDENCE_HOLDINGS = pa.schema(
    [
        ("scope_id", pa.int64()),  # As in holdings.
        ("allocation_id", pa.string()),  # As in holdings.
        ("part", pa.int16()),  # As in holdings.
        ("workload", pa.string()),  # As in holdings.
        ("job", pa.string()),  # As in holdings.
        ("user_name", pa.string()),  # As in holdings.
        ("node", pa.string()),  # As in holdings.
        ("state", pa.string()),  # As in holdings.
        ("from_at", pa.int64()),  # As in holdings.
        ("to_at", pa.int64()),  # As in holdings.
        ("held_numerator", pa.int64()),  # As in holdings.
        ("held_denominator", pa.int64()),  # As in holdings.
        ("cpu_millicores", pa.int64()),  # As in holdings.
        ("memory_bytes", pa.int64()),  # As in holdings.
        ("estimated", pa.bool_()),  # As in holdings.
        ("billing_units", pa.int64()),  # As in holdings.
        ("start_source", pa.string()),  # As in holdings.
        ("end_source", pa.string()),  # As in holdings.
        ("share_source", pa.string()),  # As in holdings.
    ]
)

SCHEMAS = {
    "evidence": EVIDENCE,
    "evidence_files": EVIDENCE_FILES,
    "evidence_shares": EVIDENCE_SHARES,
    "evidence_paid_cards": EVIDENCE_PAID_CARDS,
    "evidence_holdings": EVIDENCE_HOLDINGS,
}
