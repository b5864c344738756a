"""Turns raw GPU samples into five-minute summaries per device and holder."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
import pyarrow as pa

from gpuledger.core.times import DAY
from gpuledger.metering.sources.prometheus import metrics
from gpuledger.metering.sources.prometheus.devices import Identifier, Identity, repeated_ids
from gpuledger.metering.sources.prometheus.replies import EMPTY, Integers, Matrix
from gpuledger.metering.sources.prometheus.summaries import Series, Summary, side_by_side, summarise
from gpuledger.metering.sources.prometheus.window import Window

# An idle card sits below this. One that reports it while its tensor cores work has a stuck clock.
_STUCK_CLOCK_MHZ = 400
_AMD_SHADER_CLOCK = ('clock_type=~"(?i).*system|"', 'clock_index=~"0|"')


class Telemetry:
    """Each reading is fetched by its own thread, which asks only for the metrics that it needs."""

    def __init__(self, window: Window, identifier: Identifier) -> None:
        self.dropped = 0
        """How many readings were impossible, and so were left out or cut to their limit."""
        self._window = window
        self._lock = threading.Lock()
        self._identifier = identifier
        self._identities: dict[Identity, int] = {}

    def start(self, pool: Executor) -> Callable[[], tuple[pa.Table, pa.Table]]:
        """Gives a function that waits for the `summaries` and `identities` of `stg_samples`."""
        activity = pool.submit(self._activity)
        others = {
            "tensor_mhz": pool.submit(self._tensor_mhz),
            "watts": pool.submit(self._power),
            "memory_mib": pool.submit(self._memory),
            "dram": pool.submit(self._dram),
            "sm": pool.submit(self._means, metrics.SM_ACTIVITY),
        }
        return lambda: self._tables(activity.result() | {n: t.result() for n, t in others.items()})

    def _tables(self, readings: dict[str, list[Summary]]) -> tuple[pa.Table, pa.Table]:
        summaries = side_by_side(readings, self._window.span.widen(DAY).from_at)
        columns = list(zip(*self._identities, strict=True)) or [()] * len(Identity._fields)
        identities = pa.table([pa.array(c, pa.string()) for c in columns], Identity._fields)
        numbers = pa.array(np.arange(len(identities)))
        return summaries, identities.append_column("identity_id", numbers)

    def _activity(self) -> dict[str, list[Summary]]:
        engine = _summaries(self._ratios(metrics.ENGINE))
        needs_utilization = not engine or self._lacks_profiling(engine)
        utilization = self._ratios(metrics.UTILIZATION) if needs_utilization else []
        return {"engine": engine, "utilization": _summaries(utilization)}

    def _lacks_profiling(self, engine: list[Summary]) -> bool:
        """Whether GPU utilization knows of a slot that engine activity misses or calls zero.

        Where profiling works, this spares fetching utilization sample by sample.
        """
        known = np.concatenate([one.cells for one in engine])
        working = np.concatenate([one.cells[one.means >= 0.0005] for one in engine])
        peaks, impossible = self._possible(metrics.UTILIZATION, per_slot="max")
        for one in peaks:
            seen = one.cells()
            busy = seen[one.matrix.values >= 0.05]
            if not (_includes(known, seen) and _includes(working, busy)):
                return True
        return impossible > 0

    def _tensor_mhz(self) -> list[Summary]:
        tensor = self._ratios(metrics.TENSOR)
        clocks = self._fetch(metrics.CLOCK_MHZ) if tensor else []
        return [summarise(self._times_clock(one, clocks)) for one in tensor]

    def _power(self) -> list[Summary]:
        if watts := self._fetch(metrics.POWER_WATTS):
            # No card draws nothing. A sensor that cannot be read, as under MIG, gives 0.
            drawn = (one._replace(matrix=one.matrix.where(one.matrix.values > 0)) for one in watts)
            return _summaries([one for one in drawn if len(one.matrix.values)])
        joules = self._fetch(metrics.ENERGY_JOULES)
        return [summarise(one._replace(matrix=_watts(one.matrix))) for one in joules]

    def _memory(self) -> list[Summary]:
        return _summaries(self._fetch(metrics.MEMORY_MIB, per_slot="max"))

    def _dram(self) -> list[Summary]:
        is_profiled = any(map(self._window.has, metrics.DRAM.factors))
        return self._means(metrics.DRAM if is_profiled else metrics.MEMORY_UTILIZATION)

    def _means(self, reading: metrics.Reading) -> list[Summary]:
        """The server averages each slot, which costs far less than sending its samples."""
        return _summaries(self._fetch(reading, per_slot="avg"))

    def _fetch(self, reading: metrics.Reading, per_slot: str = "") -> list[Series]:
        found, impossible = self._possible(reading, per_slot)
        with self._lock:
            self.dropped += impossible
        return found

    def _possible(self, reading: metrics.Reading, per_slot: str) -> tuple[list[Series], int]:
        """The possible samples, or only each slot's max or avg, and a count of the impossible."""
        window, found, impossible = self._window, [], 0
        for name, factor in reading.factors.items():
            matchers = _AMD_SHADER_CLOCK if name.endswith("gpu_clock") else ()
            if per_slot:
                matrix = window.per_slot(per_slot, name)
            else:
                matrix = window.samples(window.slots, name, *matchers)
            is_percent = name == "DCGM_FI_DEV_GPU_UTIL_RATIO" and _is_percent(matrix)
            values = matrix.values * (0.01 if is_percent else factor)
            possible = (values >= 0) & (values <= reading.most)
            impossible += len(values) - int(np.count_nonzero(possible))
            if possible.any():
                ids = self._identity_ids(matrix)
                found.append(Series(matrix._replace(values=values).where(possible), ids))
        return found, impossible

    def _identity_ids(self, matrix: Matrix) -> Integers:
        devices = list(map(self._identifier.of_devices, matrix.labels))
        repeated = repeated_ids(matrix, devices)
        chosen = (by_place if by_id.device in repeated else by_id for by_id, by_place in devices)
        with self._lock:
            numbers = self._identities
            return np.array([numbers.setdefault(identity, len(numbers)) for identity in chosen])

    def _ratios(self, reading: metrics.Reading) -> list[Series]:
        found = self._fetch(reading)
        with self._lock:
            self.dropped += sum(int(np.count_nonzero(one.matrix.values > 1)) for one in found)
        return [
            one._replace(matrix=one.matrix._replace(values=np.minimum(one.matrix.values, 1)))
            for one in found
        ]

    def _times_clock(self, tensor: Series, clocks: list[Series]) -> Series:
        """Each tensor sample times its card's clock in the same scrape."""
        if not clocks:
            return tensor._replace(matrix=EMPTY)
        with self._lock:
            devices = [identity.device for identity in self._identities]
        cards = pa.array(devices).dictionary_encode().indices.to_numpy().astype(np.int64)

        def keys(one: Series) -> Integers:
            return np.asarray((cards[one.identity_ids] << 43)[one.matrix.series] | one.matrix.ms)

        wanted, offered = keys(tensor), np.concatenate([keys(one) for one in clocks])
        mhz = np.concatenate([one.matrix.values for one in clocks])
        paired = np.ones(len(wanted), bool)
        if not np.array_equal(wanted, offered):
            order = np.argsort(offered, kind="stable")
            nearest = order[np.minimum(np.searchsorted(offered[order], wanted), len(order) - 1)]
            mhz, paired = mhz[nearest], offered[nearest] == wanted
        activity = tensor.matrix.values
        is_busy = activity >= 0.05
        believable = paired & (mhz > np.where(is_busy, _STUCK_CLOCK_MHZ, 0))
        if (is_busy & ~believable).any():
            # A slot that lost all its busy samples would pass for an idle one.
            cells = tensor.cells()
            lost = np.setdiff1d(cells[is_busy & ~believable], cells[is_busy & believable])
            believable &= ~np.isin(cells, lost)
        product = tensor.matrix._replace(values=activity * mhz)
        return tensor._replace(matrix=product.where(believable))


def _summaries(found: list[Series]) -> list[Summary]:
    return [summarise(one) for one in found]


def _includes(keys: Integers, wanted: Integers) -> bool:
    return bool(np.isin(wanted, keys, kind="table").all())


def _watts(joules: Matrix) -> Matrix:
    """An energy counter's rise since the sample before. A reset gives no reading."""
    seconds = np.maximum(np.diff(joules.ms, prepend=0), 1) / 1000
    watts = np.diff(joules.values, prepend=0) / seconds
    follows = np.diff(joules.series, prepend=-1) == 0
    possible = follows & (watts >= 0) & (watts <= metrics.POWER_WATTS.most)
    return joules._replace(values=watts).where(possible)


def _is_percent(matrix: Matrix) -> bool:
    """One DCGM release fills the field named ratio with whole percentages."""
    values = matrix.values[(matrix.values > 0) & (matrix.values <= 100)]
    return bool(np.count_nonzero(values > 1) > len(values) / 2)
