"""Exports of what the ledger really issues, through the command line."""

import csv
import io

import openpyxl
import pytest
from pypdf import PdfReader

from gpuledger.billing import ledger
from tests.billing.exports.invoices import BUYER, EVERYTHING, rendered, summed
from tests.billing.exports.validators import FALSE_ALARMS, en16931_failures, focus_verdicts
from tests.product import ISSUER, Product

FORMULA = "=SUM(A1)"
TENANTS = [
    {
        "id": "acme",
        "name": FORMULA,
        "country": "DE",
        "timezone": "Europe/Berlin",
        "tax_percent": 19,
        "discount_percent": 10,
        "commitments": [{"sku": "H100", "gpus": 2, "per_hour": "1.90", "from": "2026-08-15"}],
        "fees": [{"name": "Support", "per_month": 99, "from": "2026-08-11"}],
        "prepaid": [{"amount": 500, "from": "2026-08-01"}],
    },
    {"id": "kobe", "name": "株式会社", "country": "JP", "currency": "JPY", "minimum_monthly": 9000},
]


@pytest.fixture(scope="module")
def closed(tmp_path_factory):
    """August is corrected after its close; September has the adjustments and a credit note."""
    product = Product(tmp_path_factory.mktemp("closed"))
    product.config |= {
        "issuer": ISSUER | {"country": "NL", "tax_id": "NL000000B01"},
        "tenants": TENANTS,
        "exchange_rates": [{"currency": "JPY", "rate": "151.37"}],
    }
    product.import_jobs(
        "a,acme,H100,3,2026-08-10T00:07Z,2026-09-13T10:11Z",
        "b,kobe,A100,1,2026-08-30T00:00Z,2026-09-01T07:01Z",
    )
    product.run("invoice", "close", "2026-08")
    product.import_jobs("a,acme,H100,3,2026-08-20T00:07Z,2026-09-13T10:11Z")
    product.run("invoice", "close", "2026-09")
    product.run("invoice", "credit", "INV-000003", "--amount", "10.01", "--reason", "Goodwill")
    return product


def issued(product):
    return ledger.list_invoices(product.store(), product.settings(), period="2026-09")


def exported(product, name, form, *more):
    path = product.folder / name
    product.run("invoice", "export", "2026-09", "--format", form, "--out", path, *more)
    return path


def rows_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text())))


@pytest.mark.parametrize(
    ("form", "number", "amount"),
    [("csv", "number", "amount"), ("focus", "InvoiceId", "BilledCost")],
)
def test_tables_sum_to_each_invoice(closed, form, number, amount):
    rows = rows_of(exported(closed, f"{form}.csv", form))
    sums = {
        row[number]: summed([r for r in rows if r[number] == row[number]], amount) for row in rows
    }
    assert len(sums) == 3 and sums == {one.number: one.total for one in issued(closed)}


def test_the_finops_validator_finds_only_its_false_alarms(closed, tmp_path):
    # It wrongly wants names in ASCII.
    invoices = [one.model_copy(update={"customer": BUYER}) for one in (*issued(closed), EVERYTHING)]
    assert {"adjustment", "credit"} <= {line.kind for one in invoices[:-1] for line in one.lines}
    path = tmp_path / "focus.csv"
    path.write_bytes(rendered(invoices, "focus").content)
    verdicts = focus_verdicts(path)
    assert {rule for rule, verdict in verdicts.items() if verdict == "FAIL"} <= FALSE_ALARMS
    assert list(verdicts.values()).count("PASS") > 300


@pytest.mark.parametrize("layout", ["ubl", "cii"])
def test_each_e_invoice_passes_the_schematron(closed, layout):
    files = exported(closed, layout, "einvoice", "--layout", layout).iterdir()
    assert [en16931_failures(file.read_bytes(), layout) for file in files] == [[], [], []]


def test_the_journal_balances(closed):
    rows = rows_of(exported(closed, "xero.csv", "journal", "--layout", "xero"))
    assert len({row["Narration"] for row in rows}) == 3 and summed(rows, "Amount") == 0


def test_documents_for_people_show_names_as_written(closed, noto_fonts):
    book = openpyxl.load_workbook(exported(closed, "month.xlsx", "xlsx"))
    assert {cell.value for cell in book["Invoices"]["C"][1:]} == {FORMULA, "株式会社"}
    folder = exported(closed, "pdfs", "pdf")
    for one in issued(closed):
        first = PdfReader(folder / f"{one.number}.pdf").pages[0].extract_text()
        assert one.customer.name in first and f"{one.total:,f}" in first
