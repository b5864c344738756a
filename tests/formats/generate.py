"""Writes the store of the current format: `python -m tests.formats.generate`.

Run it once, in the commit that raises the format. A released archive is never written again.
"""

import json
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from gpuledger.billing.alerts import delivery
from gpuledger.billing.upkeep import apply_retention
from gpuledger.core.times import DAY, month_span
from gpuledger.metering.store.catalog import FORMAT_VERSION
from tests.faults import scenario
from tests.formats import QUESTIONS
from tests.servers import tsdb
from tests.servers.programs import free_port


def fill(site):
    """Leave something in every table: a sealed month, a closed one, and money still to bill."""
    actor = ("--actor", "finance")
    site.do("import").import_jobs("old,lab,A100,1,2026-02-10T00:00:00Z,2026-02-10T05:00:00Z")
    sources = site.config.pop("sources")
    site.run("invoice", "close", "2026-02", *actor)
    site.config["sources"] = sources
    site.do("collect").run(*site.steps["close"], *actor)
    site.run("invoice", "credit", "INV-000003", "--reason", "Goodwill", *actor)
    site.run("invoice", "charge", "acme", "--amount", "25", "--reason", "Set-up", *actor)
    site.import_jobs("late,lab,A100,1,2026-03-20T00:00:00Z,2026-03-20T04:00:00Z")
    nobody = {"name": "ops", "format": "slack", "url": f"http://127.0.0.1:{free_port()}"}
    site.config |= {
        "store": {"keep_facts_days": 35},
        "tenants": [{"id": "lab", "monthly_budget": 100}],
        "alerts": {"webhooks": [nobody]},
    }
    now_at = month_span(scenario.MONTH, site.settings().zone).from_at + 21 * DAY
    with closing(site.store()) as store:
        delivery.run(store, site.settings(), now_at)
        apply_retention(store, site.settings(), now_at + 15 * DAY)
        store.delete_retired(2**40)
    fill_accounts(site)
    # Long enough for its days to share files.
    site.import_jobs("summer,lab,A100,1,2026-07-01T00:00:00Z,2026-08-05T00:00:00Z")
    for setting in ("store", "tenants", "alerts", "sources"):
        del site.config[setting]
    return site.run("token", "create", "--role", "tenant", "--tenant", "acme").strip()


def fill_accounts(site):
    """A tenant of the ledger with an advance, in a series of its own, and a mail that is stuck."""
    reserved = {"sku": "H100", "gpus": 1, "per_hour": 1, "from": "2026-05-01", "to": "2026-07-01"}
    reserved |= {"billed": "in_advance", "every": "term"}
    terms = site.folder / "cloud.json"
    terms.write_text(json.dumps({"email": "payables@cloud.example", "commitments": [reserved]}))
    site.config["invoicing"] = {"prefix": "ADV-"}
    site.config["email"] = {"host": "127.0.0.1", "port": free_port(), "sender": "gpus@example.com"}
    for words in (
        ("tenant", "put", "cloud", terms, "--reason", "Signed"),
        ("prepaid", "add", "cloud", "--id", "order-1", "--amount", "100"),
        ("invoice", "advance", "2026-05"),
        (
            "invoice",
            "credit",
            "ADV-000001",
            "--amount",
            "20",
            "--reason",
            "Less",
            "--reference",
            "r",
        ),
        ("payment", "add", "cloud", "--amount", "500", "--reference", "wire-1"),
    ):
        site.run(*words, "--actor", "finance")
    site.refusal("invoice", "send", "2026-05")
    del site.config["invoicing"], site.config["email"]


def main():
    target = Path(__file__).with_name(f"format-{FORMAT_VERSION}.tar.xz")
    with tempfile.TemporaryDirectory() as folder, tsdb.server(Path(folder) / "tsdb") as url:
        scenario.fleet().load(url)
        site = scenario.Site(Path(folder) / "site", url)
        known = {"token": fill(site)}
        known["answers"] = {name: site.rows(*words) for name, words in QUESTIONS.items()}
        (site.folder / "known.json").write_text(json.dumps(known, indent=1))
        with tarfile.open(target, "x:xz") as archive:
            for name in ("data", "known.json"):
                archive.add(site.folder / name, name)


if __name__ == "__main__":
    main()
