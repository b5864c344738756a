"""Settings for waste, energy and alerts."""

from gpuledger.billing.settings import BillingSettings


class InsightSettings(BillingSettings):
    pass
