"""Prices usage, issues invoices and exports them."""
