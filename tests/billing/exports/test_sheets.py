import io
from datetime import datetime
from decimal import Decimal

import openpyxl
import pytest

from tests.billing.exports.invoices import (
    BUYER,
    CREDIT_NOTE,
    EVERYTHING,
    invoice,
    line,
    rendered,
    summed,
    table,
)


def sheets(*invoices):
    book = openpyxl.load_workbook(io.BytesIO(rendered(invoices, "xlsx").content))
    return {
        sheet.title: [
            {head.value: cell for head, cell in zip(sheet[1], row, strict=True)}
            for row in sheet.iter_rows(min_row=2)
        ]
        for sheet in book
    }


def named(name):
    customer = BUYER.model_copy(update={"name": name})
    return invoice(line("usage", 1, 2, description=name), tenant=name, customer=customer)


def test_csv_amounts_sum_to_each_total():
    rows = table(rendered([EVERYTHING, CREDIT_NOTE], "csv"))
    for one in (EVERYTHING, CREDIT_NOTE):
        assert summed([row for row in rows if row["number"] == one.number], "amount") == one.total
    assert (rows[0]["quantity"], rows[0]["issue_date"]) == ("1234.567891", "2026-10-02")


def test_the_workbook_has_numbers_and_dates_that_can_be_calculated_with():
    book = sheets(EVERYTHING, CREDIT_NOTE)
    totals = [Decimal(str(row["total"].value)) for row in book["Invoices"]]
    assert totals == [EVERYTHING.total, CREDIT_NOTE.total]
    assert sum(Decimal(str(row["amount"].value)) for row in book["Lines"]) == sum(totals)
    assert book["Invoices"][0]["due_date"].value == datetime(2026, 11, 1)


def test_an_amount_too_long_for_excel_is_not_rounded():
    book = sheets(invoice(line("manual", 1, "123456789012345.67"), tax_percent=0))
    assert book["Invoices"][0]["total"].value == "123456789012345.67"


@pytest.mark.parametrize("name", ["=SUM(A1)", "{=A1}", "007", "http://a.example", "<r><t>x</r>"])
def test_a_name_stays_text_in_the_workbook(name):
    cell = sheets(named(name))["Lines"][0]["name"]
    assert (cell.value, cell.data_type, cell.hyperlink) == (name, "s", None)


@pytest.mark.parametrize(
    ("form", "layout"),
    [("csv", None), ("focus", None), *(("journal", x) for x in ("quickbooks", "xero", "netsuite"))],
)
def test_a_formula_stays_text_in_every_csv(form, layout):
    rows = table(rendered([named("=SUM(A1)")], form, layout))
    cells = [cell for row in rows for cell in row.values() if "=SUM(A1)" in cell]
    assert cells and not any(cell.startswith("=") for cell in cells)
