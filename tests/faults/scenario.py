"""One small month, from collection to invoices, that every fault is tried on."""

import os
import shutil
import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import pytest

from gpuledger.metering.store.store import Store
from tests.fleet import HOUR, MINUTE, Fleet, Node, Pod, Volume
from tests.product import Product

IS_FULL = os.environ.get("GPULEDGER_FAULTS") == "full"
MONTH = "2026-03"
JOBS = """\
id,tenant,gpu_model,gpus,start,end
long,lab,A100,2,2026-03-08T12:00:00Z,2026-03-10T12:00:00Z
short,lab,A100,0.5,2026-03-09T01:00:00Z,2026-03-09T03:00:00Z
"""
# At 2.00 a GPU-hour: lab 96 + 1 hours; acme 2 x 1.5, and 0.10 for 744 GiB-hours; beta 0.5.
TOTALS = {"acme": "6.10", "beta": "1.00", "lab": "194.00"}


def fleet(**options):
    """Two hours across midnight."""
    pods = [
        Pod("acme", 15 * MINUTE, 105 * MINUTE, devices=(0, 1)),
        Pod("beta", 70 * MINUTE, 100 * MINUTE, devices=(2,)),
    ]
    volumes = [Volume("acme", 744, 30 * MINUTE, 90 * MINUTE)]
    epoch = datetime(2026, 3, 15, 23, tzinfo=UTC)
    return Fleet(pods, [Node(gpus=3)], volumes, epoch, 2 * HOUR, scrape=60, **options)


def collecting(start, end):
    return ("collect", "--from", fleet().at(start), "--to", fleet().at(end))


class Site(Product):
    """A store with Prometheus as its source, and a jobs file beside it."""

    def __init__(self, folder, url, **config):
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(folder)
        source = {"type": "prometheus", "cluster": "main", "url": url, "retries": 0}
        self.config |= {"sources": [source], **config}
        self.data = folder / "data"
        (folder / "jobs.csv").write_text(JOBS)
        self.steps = {
            "collect": collecting(0, 2 * HOUR),
            "import": ("import", "jobs", str(folder / "jobs.csv")),
            "close": ("invoice", "close", MONTH, "--accept-gaps"),
        }

    def do(self, *steps):
        for step in steps:
            self.run(*self.steps[step])
        return self

    def invoices(self):
        rows = self.rows("invoice", "list", MONTH)
        return [{k: v for k, v in row.items() if not k.startswith(_DATES)} for row in rows]

    def become(self, other):
        """Start over from a copy of another site's store."""
        shutil.rmtree(self.data, ignore_errors=True)
        shutil.copytree(other.data, self.data)
        return self

    def state(self):
        """What the SQLite catalog has committed, apart from the random names of files."""
        queries = (
            "select table_name, cluster, from_at, to_at, row_count from files "
            "where retired_at is null",
            "select * from spans",
            "select number, tenant from invoices",
            "select tenant, period, invoice from closed_months",
            "select id, action from audit_log",
        )
        with closing(sqlite3.Connection(self.data / "catalog.sqlite")) as catalog:
            return tuple(tuple(sorted(catalog.execute(query))) for query in queries)


_DATES = ("issue_", "issued", "due_")


def states_on_the_way(site, action):
    """Every state that an undisturbed action commits, after the one it starts from."""
    states, change = [site.state()], Store.change

    @contextmanager
    def noted(store):
        with change(store) as pending:
            yield pending
        states.append(site.state())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Store, "change", noted)
        action()
    return states
