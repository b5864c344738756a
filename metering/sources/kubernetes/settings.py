"""Settings of the kubernetes source."""

from typing import Literal

from gpuledger.metering.sources.settings import SourceSettings


class KubernetesSource(SourceSettings):
    type: Literal["kubernetes"]
