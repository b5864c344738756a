"""Importing a jobs file and closing its month, at two sizes, and a job of ten years."""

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
_LONGEST = "id,tenant,gpu_model,gpus,start,end\nlong,acme,H100,1,2016-10-01,2026-10-01\n"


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
    report["ratio"] = round(report["seconds_1000000"] / report["seconds_100000"], 1)
    return report | ten_years(folder)


def ten_years(folder):
    product, path = Product(folder), folder / "longest.csv"
    path.write_text(_LONGEST)
    imported = measured(product, "import", "jobs", path)
    usage = measured(product, "usage", "--from", "2016-10-01", "--to", "2026-10-01")
    return {
        "ten_years_files": len(list(folder.glob("data/lake/*/*"))),
        "ten_years_import_seconds": imported.seconds,
        "ten_years_usage_seconds": usage.seconds,
    }
