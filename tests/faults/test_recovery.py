"""verify, rebuild, backup and restore."""

import json
import sqlite3
from contextlib import closing

import pytest

from gpuledger.core.times import ALWAYS
from gpuledger.metering.operations import backups
from gpuledger.metering.store.catalog import FORMAT_VERSION
from gpuledger.metering.store.lake import digest
from tests.faults.scenario import MONTH, Site
from tests.servers.storage import bucket


def stored(site, table_name, cluster=None):
    with closing(site.store()) as store:
        return store.snapshot().files(table_name, ALWAYS, cluster)


def spoil(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def contents(folder):
    return {path: digest(path) for path in folder.rglob("*") if path.is_file()}


def explained(site):
    return site.rows("invoice", "explain", "INV-000001")


def test_a_store_moves_through_every_kind_of_catalog_and_lake(closed, place, url, tmp_path):
    last = closed
    for kind in ("postgresql+s3", "s3", "postgresql", "default"):
        last.run("backup", tmp_path / f"to-{kind}")
        last = Site(tmp_path / kind, url, store=place(kind))
        last.run("restore", tmp_path / f"to-{kind}")
        last.run("verify")
        assert last.rows("invoice", "list", MONTH) == closed.rows("invoice", "list", MONTH)
    assert last.state() == closed.state()
    assert (last.usage(), explained(last)) == (closed.usage(), explained(closed))
    last.import_jobs("next,lab,A100,1,2026-04-01T00:00:00Z,2026-04-01T01:00:00Z")
    (april,) = last.rows("invoice", "close", "2026-04", "--accept-gaps")
    assert (april["number"], april["total"]) == ("INV-000004", "2.00")


def test_postgresql_and_s3_give_the_same_invoices_and_mend_alike(place, url, undisturbed, tmp_path):
    store = place("postgresql+s3")
    site = Site(tmp_path / "first", url, store=store).do("collect", "import", "close")
    replica = Site(tmp_path / "second", url, store=store)
    assert site.invoices() == replica.invoices() == undisturbed
    assert replica.usage() == site.usage()
    site.run("backup", tmp_path / "backup")

    (evidence,), mart = stored(site, "evidence_holdings")[:1], stored(site, "totals")[0]
    spoil(replica.data / "cache" / mart.path)
    bucket(store["s3"]).delete_file(f"{store['s3']['url'][5:]}/{evidence.path}")
    assert f"{evidence.path} is missing" in replica.refusal("verify")
    replica.run("restore", "--damaged", tmp_path / "backup")
    replica.run("verify")
    assert (replica.usage(), explained(replica)) == (site.usage(), explained(site))


def test_days_share_files_on_postgresql_and_s3(place, url, tmp_path):
    store = place("postgresql+s3")
    site, replica = (Site(tmp_path / name, url, store=store, sources=[]) for name in "ab")
    site.import_jobs("long,lab,A100,1,2026-02-10T00:00:00Z,2026-04-01T00:00:00Z")
    site.import_jobs("short,lab,A100,1,2026-03-05T00:00:00Z,2026-03-05T06:00:00Z")
    with closing(site.store()) as opened:
        opened.delete_retired(ALWAYS.to_at)
        assert len(opened.lake.listing()) == 12
    (invoice,) = replica.rows("invoice", "close", MONTH)
    assert invoice["total"] == "1500.00"  # 31 days and 6 hours, at 2.00 an hour.
    site.run("backup", tmp_path / "backup")
    bucket(store["s3"]).delete_file(f"{store['s3']['url'][5:]}/{stored(site, 'totals')[0].path}")
    replica.run("restore", "--damaged", tmp_path / "backup")
    site.run("verify")


def test_a_backup_that_outlives_a_replaced_file_is_still_one_state(site, tmp_path, monkeypatch):
    site.do("import")
    copy = backups._copy

    def write_meanwhile(*arguments):
        monkeypatch.setattr(backups, "_copy", copy)
        site.import_jobs("more,lab,A100,1,2026-03-09T00:00:00Z,2026-03-09T03:00:00Z")
        with closing(site.store()) as store:
            store.delete_retired(ALWAYS.to_at)
        return copy(*arguments)

    monkeypatch.setattr(backups, "_copy", write_meanwhile)
    with closing(site.store()) as store:
        files = backups.back_up(store, tmp_path / "backup", 0)
    assert len(list((tmp_path / "backup").rglob("*.parquet"))) == len(files)
    site.config["data_dir"] = str(tmp_path / "restored")
    site.run("restore", tmp_path / "backup")
    site.run("verify")
    assert site.usage()["lab"]["gpu_hours"] == 97 + 3


def test_a_damaged_mart_is_named_blocks_a_backup_and_is_rebuilt(site, closed, tmp_path):
    file = stored(site.become(closed), "holdings")[0]
    spoil(site.data / "lake" / file.path)
    refusal = site.refusal("verify")
    assert f"{file.path} is not what was written" in refusal
    assert "run `gpuledger rebuild`" in refusal
    assert file.path in site.refusal("backup", tmp_path / "backups" / "a")
    assert not list((tmp_path / "backups").iterdir())
    site.run("rebuild")
    site.run("verify")
    assert site.usage() == closed.usage()


@pytest.mark.parametrize(
    ("table_name", "position"),
    [("allocations", 0), ("allocations", 1), ("states", 0), ("samples", 1)],
)
def test_damaged_facts_are_dropped_and_collected_again(site, closed, table_name, position):
    file = stored(site.become(closed), table_name, "main")[position]
    spoil(site.data / "lake" / file.path)
    assert "--drop-damaged" in site.refusal("verify")
    assert file.path in site.refusal("rebuild")
    site.run("rebuild", "--drop-damaged")
    site.run("verify")
    _, _, start, _, end = site.steps["collect"]
    assert site.rows("status", "--from", start, "--to", end)[0]["gap_hours"] > 0.99
    site.do("collect")
    assert site.usage() == closed.usage()


@pytest.mark.parametrize("days", [[0], [1], [2], [0, 1], [1, 2]])
def test_a_job_that_spans_a_dropped_day_is_whole_after_a_new_import(site, days):
    files = stored(site.do("import"), "allocations")
    for day in days:
        (site.data / "lake" / files[day].path).unlink()
    assert "import again" in site.attempt("rebuild", "--drop-damaged").stderr
    assert site.do("import").usage()["lab"]["gpu_hours"] == 97


def test_lost_evidence_comes_back_from_a_backup_without_losing_later_invoices(
    site, closed, tmp_path
):
    site.become(closed).run("backup", tmp_path / "backup")
    site.run("invoice", "credit", "INV-000001", "--reason", "Goodwill")
    issued, (evidence,) = site.invoices(), stored(site, "evidence_holdings")[:1]
    (site.data / "lake" / evidence.path).unlink()
    assert "Nothing else in the store can replace it" in site.refusal("verify")
    assert "never overwrites" in site.refusal("restore", tmp_path / "backup")
    site.run("restore", "--damaged", tmp_path / "backup")
    site.run("verify")
    assert site.invoices() == issued
    assert len(issued) == 4


def test_verify_notices_an_edited_invoice(site, closed):
    with closing(sqlite3.connect(site.become(closed).data / "catalog.sqlite")) as catalog, catalog:
        catalog.execute("update invoices set document = replace(document, '194.00', '19.40')")
    assert "has changed since it was issued" in site.refusal("verify")


@pytest.mark.parametrize("kept", [0.5, 0])
def test_a_damaged_catalog_is_refused_without_a_traceback(site, closed, kept):
    path = site.become(closed).data / "catalog.sqlite"
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * kept)].ljust(len(content), b"\xff"))
    assert "backup" in site.refusal("verify")


@pytest.mark.parametrize("part", ["lake/holdings/*", "catalog.sqlite", "backup.json"])
def test_a_damaged_backup_restores_nothing(site, closed, tmp_path, part):
    closed.run("backup", tmp_path / "bad")
    next((tmp_path / "bad").glob(part)).write_bytes(b"x")
    assert str(tmp_path / "bad") in site.refusal("restore", tmp_path / "bad")
    assert site.usage() == {}
    assert "never overwrites" in closed.refusal("backup", tmp_path / "bad")
    closed.run("backup", tmp_path / "good")
    before = contents(tmp_path / "good")
    site.run("restore", tmp_path / "good")
    assert site.state() == closed.state()
    assert contents(tmp_path / "good") == before


@pytest.mark.parametrize(
    "newer",
    [
        f"update properties set value = '{FORMAT_VERSION + 1}' where key = 'format_version'",
        "update alembic_version set version_num = '9999'",
    ],
)
def test_a_newer_store_or_backup_is_refused_untouched(site, closed, tmp_path, newer):
    site.become(closed).run("backup", tmp_path / "backup")
    for folder in (site.data, tmp_path / "backup"):
        with closing(sqlite3.connect(folder / "catalog.sqlite")) as catalog, catalog:
            catalog.execute(newer)
    manifest = {"taken_at": "", "catalog_sha256": digest(tmp_path / "backup" / "catalog.sqlite")}
    (tmp_path / "backup" / "backup.json").write_text(json.dumps(manifest))
    before = contents(site.data)
    for words in (*site.steps.values(), ["verify"], ["rebuild"], ["backup", tmp_path / "other"]):
        assert "written by a newer gpuledger" in site.refusal(*words)
    after = contents(site.data)
    assert {path: after[path] for path in before} == before
    assert "written by a newer gpuledger" in closed.refusal("restore", tmp_path / "backup")
