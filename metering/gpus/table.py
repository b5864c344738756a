"""Maps any spelling of a GPU to its SKU and specifications."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from gpuledger.metering.gpus.settings import GpuModelOverride

UNKNOWN = "unknown"


class Gpu(NamedTuple):
    """A kind of device: a card, a MIG slice of one, or a vGPU."""

    sku: str
    """The card, as exactly as its name tells: H100-SXM, A100-80GB, A100, or its own name."""
    price_skus: tuple[str, ...]
    """What a price may call the card, most specific first: (A100-80GB, A100). Without `gpu`."""
    profile: str
    """A MIG profile in its canonical spelling, like 1g.10gb; otherwise empty."""
    card_share: Fraction
    memory_mib: int | None = None
    """The whole card's."""
    tensor_mhz: int | None = None
    bf16_tflops: float | None = None
    fp8_tflops: float | None = None
    mig_slices: int | None = None
    mig_profiles: tuple[str, ...] = ()


class GpuTable:
    def __init__(self, overrides: Sequence[GpuModelOverride] = ()) -> None:
        self._overrides = overrides

    def identify(self, name: str, profile: str = "") -> Gpu:
        """`name` may be empty, and may itself spell a MIG profile or a vGPU size."""
        sku = name or UNKNOWN
        return Gpu(sku, (sku,), profile, Fraction(1))
