"""The small days of a long history share files, and that changes no figure."""

import random
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpuledger.core.times import ALWAYS, DAY, Span
from gpuledger.metering.collect import housekeeping
from gpuledger.metering.model.mart_schemas import SCHEMAS
from gpuledger.metering.store import shared_files
from gpuledger.metering.store.lake import File
from gpuledger.metering.store.snapshot import Snapshot
from gpuledger.sql.session import Sifted
from tests.product import Product

pytestmark = pytest.mark.unchecked

LONG = "long,acme,H100,1,2026-01-10T00:00:00Z,2026-03-01T00:00:00Z"
FEBRUARY_AT = 1769904000
MONTHS = ("2026-01", "2026-02")


def entries(product, table_name):
    with closing(product.store()) as store:
        return store.snapshot().files(table_name)


def stored_paths(product):
    """What is left in the lake once readers have had their time."""
    with closing(product.store()) as store:
        store.delete_retired(ALWAYS.to_at)
        assert store.lake.listing().keys() == {f.path for f in store.snapshot().all_files}
        return sorted(store.lake.folder / path for path in store.lake.listing())


def hours(product, *span):
    return {tenant: row["gpu_hours"] for tenant, row in product.usage(*span).items()}


def test_a_day_is_replaced_alone_and_a_file_goes_with_its_last_day(product):
    product.import_jobs(LONG)
    first = stored_paths(product)
    assert len(first) == 6 and len(entries(product, "holdings")) == 50

    product.import_jobs("short,lab,H100,2,2026-01-20T01:00:00Z,2026-01-20T04:00:00Z")
    assert len(stored_paths(product)) == 12
    assert hours(product, "2026-01-19T23:30", "2026-01-21") == {"acme": 24.5, "lab": 6}
    span = ("--from", "2026-01-19", "--to", "2026-01-22")
    assert product.rows("sql", *span, "select sum(gpu_hours) as h from usage") == [{"h": 78}]

    product.import_jobs(LONG.replace("H100,1", "H100,3"))
    assert len(last := stored_paths(product)) == 6 and not set(last) & set(first)
    assert hours(product) == {"acme": 3 * 50 * 24, "lab": 6}


def test_a_query_gets_only_the_entries_that_it_names(product):
    product.import_jobs(LONG)
    product.import_jobs("short,lab,H100,2,2026-01-12T01:00:00Z,2026-01-12T04:00:00Z")
    files = [entries(product, "holdings")[n] for n in (0, 2, 3, 4, 40)]
    with closing(product.store()) as store, store.session() as session:
        expected = pa.concat_tables(map(store.lake.read, files))["day_at"].to_pylist()
        assert expected == [files[n].day_at for n in (0, 1, 1, 2, 3, 4)]
        session.expose("sifted", Sifted(store.parquet("holdings", files), [None] * 5))
        files[3] = files[3]._replace(cluster="other")
        session.expose("labelled", store.parquet("holdings", files, with_cluster=True))
        for view in ("sifted", "labelled"):
            found = session.connection.execute(f"select day_at from {view} order by 1")
            assert [day_at for (day_at,) in found.fetchall()] == expected
        other = session.connection.execute("select day_at from labelled where cluster = 'other'")
        assert other.fetchall() == [(files[3].day_at,)]


def test_pruned_rows_leave_the_file_that_later_days_share(product):
    product.import_jobs(LONG)
    marts = entries(product, "holdings")
    with closing(product.store()) as store, store.change() as change:
        housekeeping.prune(store, change, product.settings(), FEBRUARY_AT)
    (facts,) = (path for path in stored_paths(product) if path.parent.name == "allocations")
    assert pq.read_metadata(facts).num_rows == 28
    assert hours(product) == {"acme": 50 * 24}
    assert entries(product, "holdings") == marts

    (product.folder / "data" / "lake" / marts[-1].path).unlink()
    assert "Nothing else in the store can replace it" in product.refusal("verify")


def test_a_damaged_file_is_named_once_and_is_never_billed_from(product):
    product.import_jobs(LONG)
    product.import_jobs("short,lab,H100,2,2026-01-20T01:00:00Z,2026-01-20T04:00:00Z")
    product.run("backup", product.folder / "backup")
    lake = product.folder / "data" / "lake"
    holdings, facts = (entries(product, name)[0].path for name in ("holdings", "allocations"))
    rows = pq.read_table(lake / holdings)
    at = rows.schema.get_field_index("held_numerator")
    pq.write_table(rows.set_column(at, "held_numerator", pa.repeat(9, 50)), lake / holdings)
    assert product.refusal("verify").count(holdings) == 1
    assert "gpuledger verify" in product.refusal("invoice", "close", "2026-01")
    product.run("restore", "--damaged", product.folder / "backup")

    (lake / facts).unlink()
    assert "from 2026-01-10T00:00:00Z to 2026-03-01T00:00:00Z" in product.refusal("verify")
    # The one day that was stored apart still knows the long job.
    product.run("rebuild", "--drop-damaged")
    assert hours(product) == {"acme": 50 * 24, "lab": 6}


def test_a_long_file_is_found_behind_short_ones():
    spans = [Span(0, 9 * DAY), Span(DAY, 2 * DAY), Span(2 * DAY, 3 * DAY), Span(4 * DAY, 5 * DAY)]
    files = [File(str(span), "evidence", "", *span, 1, 1, "", "") for span in spans]
    snapshot = Snapshot({}, tuple(files), ())
    assert snapshot.files("evidence", Span(2 * DAY, 4 * DAY)) == [files[0], files[2]]


class History(Product):
    """Two that have the same seed do the same."""

    def __init__(self, folder, seed):
        folder.mkdir()
        super().__init__(folder)
        self.random, self.cluster, self.closed, self.ids = random.Random(seed), "a", 0, []
        self.first = datetime(2026, 1, 28, tzinfo=UTC)

    def play(self):
        """Yields what can be seen after each step."""
        steps = [self.correct, self.correct, self.close, self.rename, self.move]
        steps += [lambda: self.run("rebuild")]
        self.random.shuffle(steps)
        for step in (self.add, *steps, self.prune, self.correct, self.close):
            step()
            yield self.marts()
        self.run("verify")
        yield self.rows("usage", "--from", "2026-01-29T05:30", "--to", "2026-03-01", "--by", "day")
        for invoice in (one for month in MONTHS for one in self.rows("invoice", "list", month)):
            yield invoice["lines"], invoice["total"]
        yield self.rows("invoice", "explain", "INV-000001")

    def marts(self):
        with closing(self.store()) as store:
            snapshot = store.snapshot()
            rows = {
                (name, file.cluster, file.day_at): store.lake.read(file).to_pylist()
                for name in ("allocations", *SCHEMAS)
                for file in snapshot.files(name)
            }
            known = ("holdings", "evidence_holdings")
            return rows, sorted((n, file.sha256) for n in known for file in snapshot.files(n))

    def job(self, name, most_days):
        start = self.first + timedelta(seconds=self.random.randrange(3 * DAY))
        end = start + timedelta(seconds=self.random.randint(most_days * DAY // 2, most_days * DAY))
        tenant, gpus = self.random.choice(("acme", "lab")), self.random.choice((1, 8, 0.5))
        return f"{name},{tenant},H100,{gpus},{start.isoformat()},{end.isoformat()}"

    def put(self, *jobs):
        path = self.folder / "jobs.csv"
        path.write_text("\n".join(("id,tenant,gpu_model,gpus,start,end", *jobs)))
        self.run("import", "jobs", path, "--cluster", self.cluster)

    def add(self):
        self.ids = [f"job-{n}" for n in range(5)]
        self.put(*map(self.job, self.ids, (10, 6, 3, 1, 1)))

    def correct(self):
        name = self.random.choice(self.ids)
        self.put(self.job(name, self.random.choice((1, 7))))

    def close(self):
        self.run("invoice", "close", MONTHS[self.closed])
        self.closed += 1

    def rename(self):
        self.run("cluster", "rename", self.cluster, "b")
        self.cluster = "b"

    def move(self):
        self.run("backup", self.folder / "backup")
        self.config["data_dir"] += "-restored"
        self.run("restore", self.folder / "backup")

    def prune(self):
        with closing(self.store()) as store, store.change() as change:
            housekeeping.prune(store, change, self.settings(), FEBRUARY_AT)
        # Jobs that reach into pruned days can no longer be corrected.
        self.first, self.ids = datetime(2026, 2, 1, tzinfo=UTC), ["late"]


@pytest.mark.parametrize("seed", [1])
def test_any_history_gives_the_same_whether_or_not_days_share_files(tmp_path, monkeypatch, seed):
    apart, together = History(tmp_path / "apart", seed), History(tmp_path / "together", seed)
    expected = list(apart.play())
    monkeypatch.setattr(shared_files, "LEAST_DAYS", 2)
    monkeypatch.setattr(shared_files, "MOST_DAY_ROWS", 4)
    monkeypatch.setattr(shared_files, "_FULL_ROWS", 16)
    for found, wanted in zip(together.play(), expected, strict=True):
        assert found == wanted
    assert len(stored_paths(together)) < len(stored_paths(apart)) * 0.7
