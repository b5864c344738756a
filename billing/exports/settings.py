"""Settings for exported invoices."""

from pydantic import Field

from gpuledger.metering.fields import LocalPath, Name, Section


class JournalSettings(Section):
    """The accounts that journal entries post to, by name or code as your ledger knows them."""

    receivable: Name = "Accounts Receivable"
    """Debited with the amount due."""
    revenue: Name = "Sales"
    """Credited with every line that `revenue_by` does not send elsewhere."""
    revenue_by: dict[Name, Name] = Field(default_factory=dict)
    """Revenue accounts by a line's SKU or kind, like `{storage: "4100", discount: "4900"}`."""
    tax: Name = "Tax Payable"
    """Credited with the tax."""
    prepaid: Name = "Customer Deposits"
    """Debited with what prepaid credit paid."""
    cost_centers: dict[Name, Name] = Field(default_factory=dict)
    """For internal chargeback: by tenant id, the account to debit in place of `receivable`."""
    subsidiary: Name | None = None
    """The NetSuite subsidiary. By default it is the issuer's name."""
    xero_tax_rate: Name = "Tax Exempt"
    """The name of a 0% rate in Xero. Tax has a line of its own, so Xero must add none."""
    date_format: Name | None = None
    """Like `DD.MM.YYYY`. By default `DD/MM/YYYY` for Xero and `MM/DD/YYYY` for the others."""


class PdfSettings(Section):
    """How PDF invoices look."""

    logo: LocalPath | None = None
    """A PNG, JPEG or SVG image for the first page."""
    font_folders: tuple[LocalPath, ...] = ()
    """Folders of fonts to use besides those installed on the system."""


class ExportSettings(Section):
    journal: JournalSettings = Field(default_factory=JournalSettings)
    """Accounts for `invoice export --format journal`."""
    pdf: PdfSettings = Field(default_factory=PdfSettings)
    """The look of `invoice export --format pdf`."""
