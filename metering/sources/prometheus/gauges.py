"""Fetches a window's GPU samples, the usual ones ahead of time."""

from collections.abc import Callable
from concurrent.futures import Executor

from gpuledger.metering.sources.prometheus import metrics
from gpuledger.metering.sources.prometheus.replies import Matrix
from gpuledger.metering.sources.prometheus.window import Window

_AMD_SHADER_CLOCK = ('clock_type=~"(?i).*system|"', 'clock_index=~"0|"')


class Gauges:
    def __init__(self, window: Window, pool: Executor) -> None:
        self._window = window
        has_engine, has_tensor = (bool(self._names(r)) for r in (metrics.ENGINE, metrics.TENSOR))
        usual = [(metrics.ENGINE, False), (metrics.UTILIZATION, has_engine)]
        usual += [(metrics.TENSOR, False), (metrics.CLOCK_MHZ, False)] if has_tensor else []
        usual += [(metrics.POWER_WATTS, False), (metrics.MEMORY_MIB, True)]
        self._started: dict[tuple[str, bool], Callable[[], Matrix]] = {
            (name, peaks): pool.submit(self._fetch, name, peaks).result
            for reading, peaks in usual
            for name in self._names(reading)
        }

    def of(self, reading: metrics.Reading, peaks: bool = False) -> dict[str, Matrix]:
        """By metric name, every sample or only the greatest of each period."""
        found = {}
        for name in self._names(reading):
            wait = self._started.pop((name, peaks), None)
            found[name] = wait() if wait else self._fetch(name, peaks)
        return found

    def _names(self, reading: metrics.Reading) -> list[str]:
        return [name for name in reading.factors if name.lower() in self._window.names]

    def _fetch(self, name: str, peaks: bool) -> Matrix:
        window = self._window
        if peaks:
            return window.peaks(name)
        return window.samples(
            window.periods, name, *(_AMD_SHADER_CLOCK if name.endswith("gpu_clock") else ())
        )
