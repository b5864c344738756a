"""Scheduled runs from a real Prometheus, which goes on where the generated month leaves off."""

import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from benchmarks import month
from benchmarks.process import measured
from gpuledger.core.times import DAY, Span
from tests.fleet import FOREVER, MINUTE, Fleet, Node, Pod
from tests.servers import tsdb

MIDNIGHT_AT = month.SEPTEMBER.to_at
# A whole fleet is written at once, which Prometheus takes only within half of a block.
LONG_BLOCKS = ["--storage.tsdb.min-block-duration=8h", "--storage.tsdb.max-block-duration=8h"]
_START_AT = MIDNIGHT_AT - 25 * MINUTE
_LAST_DAY = Span(MIDNIGHT_AT - DAY, MIDNIGHT_AT)
_COMPARED = [("late", "early"), ("late", "whole_day"), ("old_pods", "late")]
_COMPARED += [("stored", "next"), ("beside", "next")]
_BIRTHS = ("created", "status_scheduled_time", "start_time", "container_state_started")


def scheduled(folder, gpus):
    """Each run reads its own five minutes and the 15 before them.

    late, early  At 23:56 and at 00:56, which both rewrite 55 minutes of their hour's samples.
    whole_day    The late run, with no marts of its day to go on from.
    compacting   At 00:21, which then compacts and summarizes the day before.
    stored       The part of `compacting` until what it read can be queried.
    next         The run after it, at 00:26.
    beside       The same, but started as soon as `compacting` has stored what it read.
    old_pods     At 01:06, when every pod turns out to be a month old.

    All but the last two are medians of three.
    """
    fleet = replace(full_fleet(gpus, _START_AT, 90 * MINUTE), edit=_aged)
    span = Span(month.SEPTEMBER.from_at, _START_AT)
    late = month.prepared(folder.parent, gpus, span, folder / "late")
    with tsdb.server(folder / "prometheus", flags=LONG_BLOCKS) as url:
        fleet.load(url, DAY)
        late.config["sources"] = [{"type": "prometheus", "cluster": "main", "url": url}]
        _collect(late, -9)
        whole_day = _without_last_activity(month.copied(late, folder / "whole_day"))
        early = month.copied(late, folder / "early")
        _collect(early, 16)
        uncompacted = month.copied(early, folder / "uncompacted")
        _collect(early, 21)
        compacted = month.copied(early, folder / "compacted")
        _collect(early, 51)
        # They take turns, so that a change in the host's speed meets them all.
        turns = {"early": (early, 56), "late": (late, -4), "whole_day": (whole_day, -4)}
        turns["next"] = (compacted, 26)
        runs, stored = defaultdict(list), []
        for turn in range(3):
            for name, (product, minute) in turns.items():
                runs[name].append(_collect(month.copied(product, folder / f"{name}{turn}"), minute))
            run, _, stored_seconds = _compacting(month.copied(uncompacted, folder / str(turn)))
            runs["compacting"].append(run)
            stored.append(stored_seconds)
        runs["beside"] = [_compacting(uncompacted, then=26)[1]]
        _collect(early, 56)
        first_day = early.store().snapshot().files("holdings")[0]
        runs["old_pods"] = [_collect(early, 66)]
        assert early.store().snapshot().files("holdings")[0].row_count > first_day.row_count
    seconds = _medians(runs, "seconds") | {"stored": statistics.median(stored)}
    return {
        "seconds": seconds,
        "cpu_seconds": _medians(runs, "cpu_seconds"),
        "ratios": {f"{a}_to_{b}": round(seconds[a] / seconds[b], 2) for a, b in _COMPARED},
        "peak_mib": {name: max(run.peak_mib for run in some) for name, some in runs.items()},
    }


def _medians(runs, figure):
    return {
        name: statistics.median(getattr(run, figure) for run in some) for name, some in runs.items()
    }


def full_fleet(gpus, start_at, seconds):
    """The nodes of the generated month, with a pod in every slot from `start_at` on."""
    nodes = [Node(f"node-{n}") for n in range(gpus // 8)]
    pods = [
        Pod(f"team-{n % month.TENANTS}", 0, FOREVER, devices, f"job{n}-{devices[0]}", node.name)
        for n, node in enumerate(nodes)
        for devices in _slots(1 << n % 4)
    ]
    return Fleet(pods, nodes, epoch=datetime.fromtimestamp(start_at, UTC), seconds=seconds)


def _slots(width):
    return [tuple(range(first, first + width)) for first in range(0, 8, width)]


def _aged(track):
    """From 01:02, the pods' records say that they started with the month."""
    if track.labels["__name__"].removeprefix("kube_pod_") not in _BIRTHS:
        return [track]
    told_at = MIDNIGHT_AT + 62 * MINUTE - _START_AT
    aged = track.value - (_START_AT - month.SEPTEMBER.from_at)
    return [replace(track, value=lambda t: np.where(t < told_at, track.value, aged))]


def _collect(product, minute):
    return measured(product, "collect", now_at=MIDNIGHT_AT + minute * MINUTE)


def _without_last_activity(product):
    with product.store().change() as change:
        change.remove(change.snapshot.files("activity", _LAST_DAY))
    return product


def _compacting(product, then=None):
    """The run at 00:21, the one that starts once that has stored its data, and when that was."""
    store, start = product.store(), time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        compacting = pool.submit(_collect, product, 21)
        while store.snapshot().coverage[-1].to_at < MIDNIGHT_AT + 20 * MINUTE:
            assert not compacting.done(), compacting.result()
            time.sleep(0.1)
        stored_seconds = round(time.perf_counter() - start, 2)
        beside = _collect(product, then) if then else None
        runs = (compacting.result(), beside, stored_seconds)
    assert len(store.snapshot().files("samples", _LAST_DAY)) == 1
    assert store.snapshot().coverage[-1].to_at == MIDNIGHT_AT + ((then or 21) - 1) * MINUTE
    return runs
