"""Collects a span from Prometheus, in windows that can be read side by side."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from gpuledger.metering import facts, workers
from gpuledger.metering.facts import Batch, Evidence
from gpuledger.metering.gpus.table import GpuTable
from gpuledger.metering.sources.prometheus import metrics
from gpuledger.metering.sources.prometheus.client import Client
from gpuledger.metering.sources.prometheus.devices import Identifier
from gpuledger.metering.sources.prometheus.pods import Pods
from gpuledger.metering.sources.prometheus.readings import read_readings
from gpuledger.metering.sources.prometheus.settings import PrometheusSource
from gpuledger.metering.sources.prometheus.states import State, read_states
from gpuledger.metering.sources.prometheus.telemetry import Telemetry
from gpuledger.metering.sources.prometheus.transport import Transport
from gpuledger.metering.sources.prometheus.window import MARGIN_SECONDS, Window, sampled_periods
from gpuledger.metering.store.store import Workspace
from gpuledger.metering.times import DAY, HOUR, PERIOD, Span, subtract, union

_SAMPLES_PER_REPLY = 800_000
_WINDOW_SECONDS = (DAY, 12 * HOUR, 6 * HOUR, 3 * HOUR, 2 * HOUR, HOUR, 1800, 900, 600, PERIOD)
_THREADS = 3


def collect(
    workspace: Workspace,
    source: PrometheusSource,
    span: Span,
    now_at: int,
    transport: Transport | None = None,
) -> Iterator[Batch]:
    """One batch per window, in time order. No window crosses midnight UTC."""
    client = Client(source, transport)
    # A client remembers the labels it has parsed, so each window has its own.
    windows = (
        (replace(window, client=Client(source, transport)),)
        for day in span.cut(DAY)
        for window in _windows(client, day, now_at)
    )
    return workers.run(workspace, read_window, windows, _THREADS)


def read_window(workspace: Workspace, window: Window) -> Batch:
    pods = Pods(window)
    identifier = Identifier(
        window, {row["name"]: row["node"] for row in pods.rows if "node" in row}
    )
    states = read_states(window)
    telemetry = Telemetry(window, identifier)
    with workspace.session() as session:
        samples = telemetry.read(session)
        devices = [_devices_state(row, window.span) for row in session.rows("stg_node_devices")]
        models = {(r["namespace"], r["pod"]): r["model"] for r in session.rows("stg_holder_models")}
    for row in pods.rows:
        row["seen_model"] = models.get((row["namespace"], row["name"]))
    readings = read_readings(window, identifier)
    seen = [*pods.seen, *(Span(state.from_at, state.to_at).widen(PERIOD) for state in states)]
    collected = union(span.clip(window.span) for span in seen)
    sampled = [span.clip(window.span) for span in sampled_periods(samples["period_at"].to_numpy())]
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
        dropped_readings=telemetry.dropped,
        warnings=pods.warnings,
    )


def _windows(client: Client, day: Span, now_at: int) -> Iterator[Window]:
    """Cut a day so that no reply is much larger than `_SAMPLES_PER_REPLY`."""
    names = client.metric_names(Span(day.from_at - MARGIN_SECONDS, day.to_at + MARGIN_SECONDS))
    whole = Window(client, names, day, now_at)
    candidates = [*metrics.UTILIZATION.factors, *metrics.ENGINE.factors, "kube_pod_info"]
    counts = [0.0]
    if day.seconds > PERIOD:
        middle_at = day.from_at + day.seconds // 2
        for selector in filter(None, map(whole.selector, candidates)):
            query = f"sum(count_over_time({selector}[$span]))"
            counts += [n for _, n in client.vector(query, Span(middle_at - PERIOD, middle_at))]
    fitting = _SAMPLES_PER_REPLY * PERIOD / max(*counts, 1)
    seconds = next((size for size in _WINDOW_SECONDS if size <= fitting), PERIOD)
    for span in [day] if day.seconds <= seconds else day.cut(seconds):
        yield Window(client, names, span, now_at)


_BUILT_IN_GPUS = GpuTable()


def _devices_state(row: dict[str, Any], span: Span) -> State:
    summary = {name: row[name] for name in ("cards", "devices", "model", "profile")}
    summary["memory_mib"] = _BUILT_IN_GPUS.identify(row["model"] or "").memory_mib
    seen = Span(row["from_at"], row["to_at"]).clip(span)
    return State("node", row["node"], "devices", json.dumps(summary), Evidence.TELEMETRY, *seen)
