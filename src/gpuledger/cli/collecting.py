"""`gpuledger collect` and `gpuledger status`."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpuledger.cli.context import open_store
from gpuledger.cli.output import Format, FormatOption, note, show, warn
from gpuledger.core import times
from gpuledger.core.errors import Refusal
from gpuledger.core.times import HOUR, Span, is_relative, iso, parse_span

if TYPE_CHECKING:
    from gpuledger.metering.model.facts import Batch

app = typer.Typer()

Start = Annotated[str | None, typer.Option("--from", metavar="TIME", help="The start, included.")]
End = Annotated[str | None, typer.Option("--to", metavar="TIME", help="The end; by default now.")]


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


class _Progress:
    """Prints how far collection has got: each second on a terminal, else every ten seconds."""

    def __init__(self) -> None:
        self._every = 1 if sys.stderr.isatty() else 10
        self._shown_at = time.monotonic()
        self.reached: dict[str | None, int] = {}

    def __call__(self, batch: "Batch") -> None:
        for span in batch.asked:
            self.reached[batch.source] = max(span.to_at, self.reached.get(batch.source, 0))
        if batch.source in self.reached and time.monotonic() - self._shown_at >= self._every:
            self._shown_at = time.monotonic()
            note(f"{batch.source}: read up to {iso(self.reached[batch.source])}")


@contextmanager
def _ending_at_once() -> Iterator[None]:
    """Ctrl-C does not wait for the sources' threads. What they had not committed is swept later.

    Catching KeyboardInterrupt would not do: Python drops one that arrives in an import's clean-up.
    """
    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            before = signal.signal(signal.SIGINT, signal.SIG_DFL)
            stack.callback(signal.signal, signal.SIGINT, before)
        yield


@app.command()
def collect(
    context: typer.Context,
    start: Start = None,
    end: End = None,
    source: Annotated[
        str | None, typer.Option(help="Only this source, as status names it.")
    ] = None,
) -> None:
    """Collect a span, or by default everything since the last run."""
    settings, store = open_store(context)
    sources = [one for one in settings.sources if source in (None, one.key)]
    if not sources:
        known = ", ".join(one.key for one in settings.sources) or "none; `gpuledger init` adds one"
        raise Refusal(f"There is no such source to collect from. {context.obj} has: {known}.")
    if end and not start:
        raise Refusal("--to needs --from. Give both, or neither for all since the last run.")
    now_at = times.now()
    end = end or (None if is_relative(start) else "now")
    span = (
        parse_span(start, end, settings.zone, now_at, settings.fiscal_year_first_month)
        if start
        else None
    )
    if span and span.from_at >= settings.collection.settled(now_at).to_at:
        raise Refusal(f"--from {start} is not yet in the past. Give an earlier time.")

    from gpuledger.metering.collect import collection
    from gpuledger.metering.store.catalog import LOCK_WAIT_SECONDS

    logger, handler, progress = logging.getLogger("gpuledger"), _Warnings("WARNING"), _Progress()
    logger.addHandler(handler)
    context.call_on_close(lambda: logger.removeHandler(handler))
    run = collection.Run(store, settings, now_at, span, progress, LOCK_WAIT_SECONDS if span else 0)
    with _ending_at_once():
        started = {one.key: run.start(one) for one in sources}

        # Loaded while the sources' servers are at work.
        from gpuledger.billing.reports import doubts
        from gpuledger.billing.upkeep import after_collection

        outcomes = collection.finished(started)
    failures = {name: one.failure for name, one in outcomes.items() if one.failure}
    if busy := [name for name, one in outcomes.items() if one.is_busy]:
        if span:
            failures |= dict.fromkeys(busy, "Another process is collecting. Try again later.")
        else:
            note(f"Another process is collecting {', '.join(busy)}, and will bring in what is due.")
            if len(busy) == len(sources):
                return
    for name in outcomes:
        if name in progress.reached and name not in failures:
            note(f"{name}: collected up to {iso(progress.reached[name])}")
    # `serve` carries on after a failure, to alert about it. Here the exit status does that.
    if failures:
        raise Refusal("\n".join(f"{name}: {failure}" for name, failure in failures.items()))
    after_collection(store, settings, now_at, send_alerts=False)
    if found := doubts.unclosed_doubts(store, settings, now_at):
        warn(" ".join(doubts.summary(found, settings)))


@app.command()
def status(
    context: typer.Context, start: Start = None, end: End = None, form: FormatOption = Format.table
) -> None:
    """Show what each source has collected, its gaps, what has gone silent, and its last failure."""
    settings, store = open_store(context)

    from gpuledger.billing.alerts import stalling
    from gpuledger.metering.collect import coverage, silences

    def shown(at: int | None) -> str | None:
        return None if at is None else iso(at, settings.zone)

    def listed(gap: coverage.Gap) -> dict[str, str | None]:
        cause = "source had nothing" if gap.was_asked else "not collected"
        edges = {"from": shown(gap.span.from_at), "to": shown(gap.span.to_at)}
        return {**edges, "reason": gap.excuse or cause}

    now_at, snapshot, rows = times.now(), store.snapshot(), []
    silent = silences.current(store, settings)
    for source, state in zip(settings.sources, coverage.statuses(store, settings), strict=True):
        key = source.key
        first = start or iso(state.collected_from_at or now_at - 1)
        last = (
            None if start and is_relative(start) else iso(max(now_at, state.collected_to_at or 0))
        )
        span = parse_span(
            first, end or last, settings.zone, now_at, settings.fiscal_year_first_month
        )
        if state.collected_from_at is None and not start:
            # With no data yet, what it was asked for is the span of interest.
            asked = [c.from_at for c in snapshot.coverage if c.source == source.key]
            span = Span(min([span.from_at, *asked]), span.to_at)
        gaps, harmless = (
            [g for g in coverage.gaps(snapshot, settings, span, now_at, excused) if g.source == key]
            for excused in (False, True)
        )
        rows.append(
            {
                "source": source.key,
                "cluster": source.cluster,
                "collected_from": shown(state.collected_from_at),
                "collected_to": shown(state.collected_to_at),
                "gap_hours": round(sum(gap.span.seconds for gap in gaps) / HOUR, 6),
                "dropped_readings": state.dropped_readings,
                "last_success": shown(state.succeeded_at),
                "failure": state.failure,
                "state": stalling.state_of(state, silent, settings, now_at),
                "gaps": list(map(listed, gaps)),
                "harmless_gaps": list(map(listed, harmless)),
                "silences": [one.shown(settings.zone) for one in silent if one.source == key],
            }
        )
        oldest = min((g.span.from_at for g in gaps + harmless if not g.was_asked), default=now_at)
        if warning := source.retention_warning(oldest, now_at):
            warn(warning)
        if rows[-1]["state"] == "stalled":
            warn(f"{key} has stalled at {rows[-1]['collected_to']}. {stalling.STALLED_FIX}")
    for silence in silent:
        warn(f"{silence.source}: {silence.message} {silence.fix}")
    show(rows, form, brief=list(rows[0])[:7] if rows else None)
    if form is Format.table:
        _details(rows)


def _details(rows: list[dict[str, Any]]) -> None:
    for row in rows:
        if row["failure"]:
            warn(f"the last run of {row['source']} failed: {row['failure']}")
    if gaps := [{"source": row["source"], **gap} for row in rows for gap in row["gaps"]]:
        print()
        show(gaps, Format.table)
    for row in rows:
        if reasons := sorted({gap["reason"] for gap in row["harmless_gaps"]}):
            count = len(row["harmless_gaps"])
            note(f"{row['source']}: {count} other gap(s) block no close: {'; '.join(reasons)}.")
