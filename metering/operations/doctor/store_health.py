"""Checks that the store can be written, and that collection keeps up."""

from collections.abc import Iterator

import pyarrow as pa

from gpuledger.core.errors import Refusal
from gpuledger.core.times import DAY, HOUR, Span
from gpuledger.metering.collect import coverage
from gpuledger.metering.settings import MeteringSettings
from gpuledger.metering.sources.diagnosis import Diagnosis
from gpuledger.metering.store.store import Store


def check_store(store: Store, settings: MeteringSettings, now_at: int) -> Iterator[Diagnosis]:
    snapshot = store.snapshot()
    try:
        probe = store.lake.write("states", "", Span(now_at, now_at), pa.table({"probe": [1]}))
        store.lake.delete(probe.path)
        count = len({file.path for file in snapshot.all_files})
        yield Diagnosis("ok", "store", f"It is writable and has {count:,} files.")
    except Refusal as refusal:
        yield Diagnosis("error", "store", str(refusal))
    if not settings.sources:
        fix = "List some under sources, unless all usage is imported from files."
        yield Diagnosis("warning", "settings", "There are no sources to collect from.", fix)
    gaps = coverage.gaps(snapshot, settings, Span(now_at - 62 * DAY, now_at), now_at)
    for source in settings.sources:
        if (extent := coverage.extent(snapshot, source.key, source.cluster)) is None:
            continue
        mine = [g for g in gaps if g.source == source.key and g.span.from_at > extent.from_at]
        if unasked := [gap.span for gap in mine if not gap.was_asked]:
            loss = source.retention_warning(unasked[0].from_at, now_at)
            yield Diagnosis(
                "error" if loss else "warning",
                source.key,
                loss or f"{_hours(unasked)} hours of the last two months are not collected.",
                "Run `gpuledger collect`; `gpuledger status` lists the gaps."
                if source.has_history
                else "It has no history to collect them from. Keep `gpuledger serve` running, "
                "and close with --accept-gaps. A Prometheus source can cover later breaks.",
            )
        if empty := [gap.span for gap in mine if gap.was_asked]:
            yield Diagnosis(
                "warning",
                source.key,
                f"It had no data for {_hours(empty)} hours of the last two months.",
                "`gpuledger status` lists them. If the server has that data now, run `gpuledger "
                "collect --from T --to T`. Otherwise close with --accept-gaps.",
            )


def _hours(spans: list[Span]) -> str:
    return f"{sum(span.seconds for span in spans) / HOUR:,.2f}"
