"""Importing a jobs file and closing its month, at two sizes."""

import duckdb

from benchmarks.process import measured
from tests.product import Product

_JOBS = """
select
    'job-' || n as id, 'tenant-' || n % 500 as tenant,
    ['H100', 'A100', 'L4'][n % 3 + 1] as gpu_model, 1 << (n % 4) as gpus,
    timestamp '2026-09-01' + to_seconds((hash(n) % (29 * 86400))::bigint) as start,
    start + to_seconds(60 + (hash(n, 1) % 36000)::bigint) as "end"
from range(?) as jobs (n)
"""


def imports(folder, _gpus):
    report = {}
    for count in (100_000, 1_000_000):
        (folder / str(count)).mkdir()
        product, path = Product(folder / str(count)), folder / f"{count}.csv"
        duckdb.connect().sql(_JOBS, params=[count]).to_csv(str(path))
        runs = [
            measured(product, "import", "jobs", path),
            measured(product, "invoice", "close", "2026-09"),
        ]
        report[f"seconds_{count}"] = round(sum(run.seconds for run in runs), 2)
        report[f"peak_mib_{count}"] = max(run.peak_mib for run in runs)
    return report | {"ratio": round(report["seconds_1000000"] / report["seconds_100000"], 1)}
