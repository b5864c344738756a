"""Closing, querying and storing the generated month."""

import statistics
import time

import duckdb
import requests

from benchmarks import month
from benchmarks.process import measured
from benchmarks.scan import scan_seconds
from benchmarks.serving import serving
from gpuledger.core.times import DAY, Span
from gpuledger.metering.model import mart_schemas


def close(folder, gpus):
    """The median of three closes, each of a fresh copy and each after a scan of its own."""
    original = month.prepared(folder.parent, gpus, month.SEPTEMBER, folder / "open")
    scans, runs = [], []
    for turn in range(3):
        product = month.copied(original, folder / str(turn))
        scans.append(scan_seconds(original.store()))
        runs.append(measured(product, "invoice", "close", "2026-09"))
    bare, seconds = statistics.median(scans), statistics.median(run.seconds for run in runs)
    store = product.store()
    files = store.snapshot().all_files
    allocations = [str(store.lake.local(f)) for f in files if f.table_name == "allocations"]
    count = "select count(distinct allocation_id) from read_parquet(?)"
    return {
        "workloads": duckdb.connect().execute(count, [allocations]).fetchall()[0][0],
        "invoices": len(product.rows("invoice", "list", "2026-09")),
        "bare_group_by_seconds": bare,
        "seconds": seconds,
        "each_seconds": [run.seconds for run in runs],
        "peak_mib": max(run.peak_mib for run in runs),
        "ratio": round(seconds / bare, 2),
        "bytes_per_gpu_day": sum(file.size_bytes for file in files) // gpus // 30,
    }


def usage(folder, gpus):
    """Each request is for a different tenant, so no answer can have been seen before."""
    product = month.prepared(folder.parent, gpus, month.SEPTEMBER, folder)
    one, answers = _latencies(product)
    _repeat_marts(product.store(), 11)
    twelve, later_answers = _latencies(product)
    assert later_answers == answers
    report = {f"{name}_1_month": value for name, value in one.items()}
    report |= {f"{name}_12_months": value for name, value in twelve.items()}
    return report | {"ratio": round(twelve["p95_ms"] / one["p95_ms"], 2)}


def _latencies(product):
    token = product.run("token", "create", "--role", "finance").strip()
    client = requests.Session()
    client.headers["Authorization"] = f"Bearer {token}"
    with serving(product) as server:
        url = f"{server.url}/v1/usage?from=2026-09-01&to=2026-10-01&by=day&tenant=tenant-"
        took, answers = [], []
        for tenant in range(101):
            start = time.perf_counter()
            answers.append(client.get(f"{url}{tenant}").json()["data"])
            took.append(1000 * (time.perf_counter() - start))
        peak_mib = server.peak_mib()
    assert min(map(len, answers)) >= 28
    return {
        "first_ms": round(took[0]),
        "p50_ms": round(statistics.median(took[1:])),
        "p95_ms": round(statistics.quantiles(took[1:], n=20)[-1]),
        "peak_mib": peak_mib,
    }, answers


def _repeat_marts(store, months):
    """Lists September's marts again under earlier months, as if their facts were pruned.

    The files are links, since writing a year of activity takes minutes. Their rows keep
    September's times, so a question that wrongly read them would count its hours again.
    """
    with store.change() as change:
        for file in (file for name in mart_schemas.SCHEMAS for file in change.base.files(name)):
            for back in range(30 * DAY, (months + 1) * 30 * DAY, 30 * DAY):
                path = file.path.replace(".parquet", f"-{back}.parquet")
                (store.lake.folder / path).hardlink_to(store.lake.local(file))
                span = Span(file.from_at - back, file.to_at - back)
                change.add([file._replace(path=path, **span._asdict())])
        change.set_property("pruned_before_at", str(month.SEPTEMBER.from_at))
