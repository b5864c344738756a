"""Closing months, and the record of what was issued.

preview(store, settings, period, *, now_at, tenant=None) -> Preview (.invoices, .findings)
    Drafts; a tenant whose month is closed has its issued invoice. Findings are for finance only.
review(store, settings, period, *, now_at, tenant=None) -> list[Finding]
    Finding is a NamedTuple: kind, blocks, tenant, message.
close(store, settings, period, *, actor, now_at, tenant=None, accept_gaps=False, reason=None,
      on_review=None) -> Closing (.invoices: all of the period, .issued: the new ones, .findings)
list_invoices(store, settings, *, tenant=None, period=None) -> list[Invoice]
get_invoice(store, settings, number, *, tenant=None) -> Invoice
    Raises NoSuchInvoice (a Refusal), also if it is not that tenant's.
credit(store, settings, number, *, actor, reason, now_at, amount: Decimal | None) -> Invoice
charge(store, settings, tenant, *, amount: Decimal, description, actor, reason, now_at) -> Row
explain(store, settings, number, *, tenant=None, line=None) -> list[Row]
    Rows have EXPLAIN_COLUMNS, hold only strings, ints, bools and None, and sum to each line.
audit_log(store, settings, *, tenant=None) -> list[Row]
seal_before(store, change, settings, before_at) -> int
gpuledger.billing.verify.verify_invoices(store, settings) -> list[str]
"""
