"""Overrides of the GPU model table."""

from gpuledger.metering.fields import Name, Section


class GpuModelOverride(Section):
    sku: Name
    """The SKU to add or correct."""
