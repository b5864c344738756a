"""Invoices as the files that people and finance systems read."""
