"""Keeps the lake small: prunes old facts and sweeps up after crashes."""

from gpuledger.core.times import DAY, Span
from gpuledger.metering.marts import freshness
from gpuledger.metering.model import facts
from gpuledger.metering.settings import MeteringSettings
from gpuledger.metering.store import orphans, shared_files
from gpuledger.metering.store.change import Change
from gpuledger.metering.store.store import Store


def prune(store: Store, change: Change, settings: MeteringSettings, before_at: int) -> None:
    """Drop the facts of whole days before an instant. Their marts stay, so usage still shows."""
    before_at = before_at // DAY * DAY
    if before_at <= change.snapshot.pruned_before_at:
        return
    freshness.refresh(store, change, settings)
    old = Span(0, before_at)
    for table_name in facts.SCHEMAS:
        files = change.snapshot.files(table_name, old)
        if table_name == "states":
            # Each cluster's last file is kept: its nodes' states may be needed across an outage.
            last = {file.cluster: file for file in files}
            files = [file for file in files if file != last[file.cluster]]
        change.remove(files)
        # The pruned rows must not live on in a file that they shared with later days.
        for was, now in shared_files.trimmed(store.lake, change.snapshot.files(table_name)):
            change.add(now)
            change.remove(was)
    change.set_property("pruned_before_at", str(before_at))


def sweep(store: Store, now_at: int) -> None:
    """Delete files that no commit ever listed."""
    orphans.sweep(store.catalog, store.lake, now_at)
    store.lake.trim_cache(now_at)
