"""Settings of the sacct source."""

from typing import Literal

from gpuledger.metering.sources.settings import SourceSettings


class SacctSource(SourceSettings):
    type: Literal["sacct"]
