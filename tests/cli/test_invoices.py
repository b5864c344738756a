"""A month end from the command line."""

import csv
import io
import json

import pytest

JOBS = (
    "train,acme,H100,2,2024-09-10T00:00Z,2024-09-10T05:00Z",
    "tune,=SUM(A1),H100,1,2024-09-10T00:00Z,2024-09-10T01:00Z",
)


def test_a_month_is_reviewed_closed_corrected_and_logged(product):
    product.import_jobs(*JOBS)
    assert {row["kind"] for row in product.rows("invoice", "review", "2024-09")} == {"unconfigured"}
    assert [row["number"] for row in product.rows("invoice", "preview", "2024-09")] == [None, None]
    assert "Run `invoice close 2024-09` first" in product.refusal(
        "invoice", "export", "2024-09", "--format", "csv", "--out", product.folder / "out.csv"
    )

    closed = product.attempt("invoice", "close", "2024-09", "--actor", "finance")
    assert closed.stderr.index("acme is not under `tenants`") < closed.stderr.index("Issued 2")
    assert "H100 GPU time" in product.run("invoice", "show", "INV-000002")
    (row,) = product.rows("invoice", "explain", "INV-000002")
    assert [row[key] for key in ("workload", "from", "to", "quantity", "unit_price", "amount")] == [
        *("train", "2024-09-10T00:00:00Z", "2024-09-10T05:00:00Z", "10.000000", "2.00", "20.00")
    ]
    assert "has no line 2" in product.refusal("invoice", "explain", "INV-000002", "--line", 2)

    product.run("invoice", "credit", "INV-000002", "--amount", "5", "--reason", "Wrong price")
    product.run("invoice", "charge", "acme", "--amount", "-1.50", "--reason", "Goodwill")
    log = product.rows("invoice", "log", "--tenant", "acme")
    assert [(row["action"], row["amount"], row["reason"]) for row in log] == [
        ("invoice", "20.00", "Close of 2024-09"),
        ("credit_note", "-5.00", "Wrong price"),
        ("charge", "-1.50", "Goodwill"),
    ]
    assert log[0]["actor"] == "finance"
    listed = csv.DictReader(io.StringIO(product.run("invoice", "list", "--format", "csv")))
    assert [(row["tenant"], row["total"]) for row in listed] == [
        ("'=SUM(A1)", "2.00"),
        ("acme", "20.00"),
        ("acme", "-5.00"),
    ]
    product.run(
        "invoice", "export", "2024-09", "--format", "csv", "--out", product.folder / "o.csv"
    )
    assert "INV-000003" in (product.folder / "o.csv").read_text()


def test_preview_with_another_config_compares_and_issues_nothing(product):
    product.import_jobs(*JOBS)
    product.run("invoice", "close", "2024-09", "--tenant", "acme")
    other = product.folder / "other.yaml"
    other.write_text(json.dumps({"prices": [{"sku": "H100", "per_hour": "3"}]}))
    rows = product.rows("invoice", "preview", "2024-09", "--with", other)
    assert [(r["tenant"], r["current_subtotal"], r["subtotal"], r["difference"]) for r in rows] == [
        ("=SUM(A1)", "2.00", "3.00", "1.00"),
        ("acme", "20.00", "30.00", "10.00"),
    ]
    assert len(product.rows("invoice", "list")) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("preview", "September"), "Write it like 2026-10"),
        (("close", "2024-13"), "is not a month"),
        (("close", "2199-01"), "is not over"),
        (("show", "INV-1"), "There is no invoice"),
        (("charge", "acme", "--amount", "1,5", "--reason", "x"), "Write it like 1250.50"),
        (("charge", "acme", "--amount", "1", "--reason", " "), "goes on the record"),
    ],
)
def test_bad_input_is_refused_with_the_next_step(product, words, cause):
    assert cause in product.refusal("invoice", *words)


def test_a_close_needs_an_issuer_but_a_preview_does_not(product):
    del product.config["issuer"]
    product.import_jobs(*JOBS)
    assert len(product.rows("invoice", "preview", "2024-09")) == 2
    assert "Add issuer" in product.refusal("invoice", "close", "2024-09")
