"""Settings for pricing and invoicing."""

from gpuledger.metering.settings import MeteringSettings


class BillingSettings(MeteringSettings):
    pass
