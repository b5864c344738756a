"""Collects a span from Prometheus, in windows that can be read side by side."""

import json
from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from gpuledger.core.times import DAY, HOUR, SLOT, Span, subtract, union
from gpuledger.metering.model import facts
from gpuledger.metering.model.facts import Batch, Rank
from gpuledger.metering.model.gpus.table import GpuTable
from gpuledger.metering.model.partitions import conform
from gpuledger.metering.sources.prometheus import metrics
from gpuledger.metering.sources.prometheus.client import Client
from gpuledger.metering.sources.prometheus.devices import Identifier
from gpuledger.metering.sources.prometheus.pods import Pods, pod_infos
from gpuledger.metering.sources.prometheus.readings import read_readings
from gpuledger.metering.sources.prometheus.settings import PrometheusSource
from gpuledger.metering.sources.prometheus.states import State, node_names, read_states
from gpuledger.metering.sources.prometheus.telemetry import Telemetry
from gpuledger.metering.sources.prometheus.transport import Transport
from gpuledger.metering.sources.prometheus.turns import Turns
from gpuledger.metering.sources.prometheus.window import MARGIN_SECONDS, Window, sampled_slots
from gpuledger.metering.store import workers
from gpuledger.metering.store.workspace import Workspace

_SAMPLES_PER_WINDOW = 1_600_000
# Prometheus builds a reply in memory, and spends a third less on the same samples in small replies.
# Under two hours, the labels that each repeats outweigh that.
_SAMPLES_PER_PIECE = 300_000
_PIECE_SECONDS = (DAY, 12 * HOUR, 6 * HOUR, 4 * HOUR)
_WINDOW_SECONDS = (DAY, 12 * HOUR, 6 * HOUR, 3 * HOUR, 2 * HOUR, HOUR, 1800, 900, 600, SLOT)
# A scheduled run is read whole, without asking first how large it is. Cutting it would save little
# memory, since each window needs its margins and all of its labels.
_UNCUT_SECONDS = 1800
_THREADS, _QUERY_THREADS = 2, 3
_TURNS = Turns(_THREADS, lapse_seconds=30)


def collect(
    workspace: Workspace,
    source: PrometheusSource,
    span: Span,
    now_at: int,
    transport: Transport | None = None,
) -> Iterator[Batch]:
    """One batch per window, in time order. No window crosses midnight UTC."""
    # Dask's workers have limits of their own.
    read = read_window if workspace.settings.dask_scheduler else _read_in_turn
    return workers.run(workspace, read, _windows(source, span, now_at, transport), _THREADS)


def _read_in_turn(workspace: Workspace, window: Window) -> Batch:
    with _TURNS.taken():
        return read_window(workspace, window)


def read_window(workspace: Workspace, window: Window) -> Batch:
    """Threads ask side by side, so that one reply is parsed while the server writes another."""
    with workers.thread_pool(_QUERY_THREADS) as pool:
        reading_states = pool.submit(read_states, window)
        infos = pod_infos(window)
        reading_pods = pool.submit(Pods, window, infos)
        identifier = Identifier(window, infos, lambda: node_names(reading_states.result()))
        telemetry = [Telemetry(piece, identifier) for piece in window.pieces()]
        reading_telemetry = [piece.start(pool) for piece in telemetry]
        # Asked last, since they keep the server busy while this thread is.
        reading_readings = pool.submit(read_readings, window, identifier)
        pieces = [_resolved(workspace, *wait()) for wait in reading_telemetry]
        pods, states = reading_pods.result(), reading_states.result()
        readings = reading_readings.result()
    samples = pa.concat_tables(piece.samples for piece in pieces)
    devices = [_devices_state(row, window.span) for piece in pieces for row in piece.nodes]
    holders = sorted((row for piece in pieces for row in piece.holders), key=itemgetter("model"))
    models = {(row["namespace"], row["pod"]): row["model"] for row in holders}
    for row in pods.rows:
        row["seen_model"] = models.get((row["namespace"], row["name"]))
    seen = [*pods.seen, *(Span(state.from_at, state.to_at).widen(SLOT) for state in states)]
    collected = union(span.clip(window.span) for span in seen)
    sampled = [span.clip(window.span) for span in sampled_slots(samples["period_at"].to_numpy())]
    if window.client.source.gpu_readings_only:
        collected = sampled
    return Batch(
        window.client.source.cluster,
        # A pod seen only in the margin says nothing of a window that is otherwise empty.
        allocations=pa.Table.from_pylist(pods.rows if collected else [], facts.ALLOCATIONS),
        states=pa.Table.from_pylist([s._asdict() for s in (*states, *devices)], facts.STATES),
        samples=samples,
        readings=readings,
        source=window.client.source.key,
        collected=collected,
        empty=subtract(window.span, [*collected, *sampled]),
        telemetry_only=[part for span in sampled for part in subtract(span, collected)],
        dropped_readings=sum(piece.dropped for piece in telemetry),
        warnings=pods.warnings,
    )


class _Resolved(NamedTuple):
    samples: pa.Table
    nodes: list[dict[str, Any]]
    holders: list[dict[str, Any]]


def _resolved(workspace: Workspace, summaries: pa.Table, identities: pa.Table) -> _Resolved:
    with workspace.session() as session:
        samples = session.table("stg_samples", summaries=summaries, identities=identities)
        nodes = session.rows("stg_node_devices", summaries=summaries, identities=identities)
        holders = session.rows("stg_holder_models", identities=identities)
    return _Resolved(conform(samples, facts.SAMPLES), nodes, holders)


def _windows(
    source: PrometheusSource, span: Span, now_at: int, transport: Transport | None
) -> Iterator[tuple[Window]]:
    """Cut each day so that no metric has many more samples than `_SAMPLES_PER_WINDOW`."""
    client = Client(source, transport)
    for day in span.cut(DAY):
        names = client.metric_names(Span(day.from_at - MARGIN_SECONDS, day.to_at + MARGIN_SECONDS))
        if source.gpu_readings_only:
            names = {key: name for key, name in names.items() if not key.startswith("kube_")}
        per_second = _samples_per_second(Window(client, names, day, now_at))
        fitting = max(_SAMPLES_PER_WINDOW / per_second, SLOT)
        seconds = next(size for size in _WINDOW_SECONDS if size <= fitting)
        piece_seconds = next(
            (size for size in _PIECE_SECONDS if size * per_second <= _SAMPLES_PER_PIECE), 2 * HOUR
        )
        for part in [day] if day.seconds <= fitting else day.cut(seconds):
            # A client remembers the labels it has parsed, so each window has its own.
            yield (Window(Client(source, transport), names, part, now_at, piece_seconds),)


def _samples_per_second(day: Window) -> float:
    """Of the largest metric, in the middle of the day."""
    middle_at = day.span.from_at + day.span.seconds // 2
    candidates = [*metrics.UTILIZATION.factors, *metrics.ENGINE.factors, "kube_pod_info"]

    def count(selector: str) -> float:
        query = f"sum(count_over_time({selector}[$span]))"
        return sum(n for _, n in day.client.vector(query, Span(middle_at - SLOT, middle_at)))

    is_short = day.span.seconds <= _UNCUT_SECONDS
    selectors = () if is_short else filter(None, map(day.selector, candidates))
    with workers.thread_pool(_THREADS) as pool:
        return max([1, *pool.map(count, selectors)]) / SLOT


_BUILT_IN_GPUS = GpuTable()


def _devices_state(row: dict[str, Any], span: Span) -> State:
    summary = {name: row[name] for name in ("cards", "devices", "model", "profile")}
    summary["memory_mib"] = _BUILT_IN_GPUS.identify(row["model"] or "").memory_mib
    seen = Span(row["from_at"], row["to_at"]).clip(span)
    return State("node", row["node"], "devices", json.dumps(summary), Rank.TELEMETRY, *seen)
