"""Settings for the HTTP service."""

from gpuledger.billing.insight.settings import InsightSettings


class ApiSettings(InsightSettings):
    pass
