from decimal import Decimal

from hypothesis import given, settings

from tests.billing.exports.invoices import (
    CREDIT_NOTE,
    EVERYTHING,
    any_invoice,
    commitment,
    invoice,
    rendered,
    summed,
    table,
)


def test_every_kind_of_line_has_its_category():
    rows = table(rendered([EVERYTHING, CREDIT_NOTE], "focus"))
    assert [(row["x_LineKind"], row["ChargeCategory"], row["ChargeClass"]) for row in rows] == [
        ("usage", "Usage", ""),
        ("usage", "Usage", ""),
        ("commitment", "Purchase", ""),
        ("commitment", "Usage", ""),
        ("commitment", "Usage", ""),
        ("discount", "Credit", ""),
        ("fee", "Usage", ""),
        ("shared_cost", "Adjustment", ""),
        ("minimum", "Adjustment", ""),
        ("sla_credit", "Credit", ""),
        ("adjustment", "Usage", "Correction"),
        ("manual", "Adjustment", ""),
        ("tax", "Tax", ""),
        ("credit", "Credit", "Correction"),
        ("tax", "Tax", "Correction"),
    ]


def test_a_correction_is_billed_now_and_keeps_its_charge_period():
    (row,) = [row for row in table(rendered([EVERYTHING], "focus")) if row["ChargeClass"]]
    assert row["BillingPeriodStart"] == row["ChargePeriodEnd"] == "2026-08-31T22:00:00Z"
    assert (row["InvoiceId"], row["x_CorrectedInvoiceId"]) == ("INV-000002", "INV-000001")


def test_a_commitment_is_bought_once_and_spread_over_its_hours():
    rows = table(rendered([invoice(commitment(600, 120, "2.00"), tax_percent=0)], "focus"))
    columns = ("CommitmentDiscountStatus", "BilledCost", "EffectiveCost", "ConsumedQuantity")
    assert [tuple(row[column] for column in columns) for row in rows] == [
        ("", "1440.00", "0.00", ""),
        ("Used", "0.00", "1200.00", "600.0"),
        ("Unused", "0.00", "240.00", ""),
    ]


@settings(max_examples=60)
@given(any_invoice())
def test_the_sums_that_the_validator_cannot_see_hold(one):
    rows = table(rendered([one], "focus"))
    assert summed(rows, "BilledCost") == summed(rows, "EffectiveCost") == one.total
    committed = [row for row in rows if row["CommitmentDiscountId"]]
    assert summed(committed, "EffectiveCost") == summed(committed, "BilledCost")
    for row in rows:
        assert bool(row["PricingQuantity"]) == (row["ChargeCategory"] in ("Usage", "Purchase"))
        for kind in ("List", "Contracted") if row["PricingQuantity"] else ():
            product = Decimal(row[f"{kind}UnitPrice"]) * Decimal(row["PricingQuantity"])
            assert Decimal(row[f"{kind}Cost"]) == product
