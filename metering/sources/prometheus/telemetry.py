"""Turns raw GPU samples into five-minute summaries per device and holder."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpuledger.metering import facts
from gpuledger.metering.partitions import conform
from gpuledger.metering.sources.prometheus import metrics
from gpuledger.metering.sources.prometheus.devices import Identifier, Identity
from gpuledger.metering.sources.prometheus.gauges import Gauges
from gpuledger.metering.sources.prometheus.replies import (
    EMPTY,
    Integers,
    Labels,
    Matrix,
    group_ends,
    group_starts,
)
from gpuledger.metering.times import DAY, PERIOD
from gpuledger.sql.session import Session

# An idle card sits below this. One that reports it while its tensor cores work has a stuck clock.
_STUCK_CLOCK_MHZ = 400


class _Series(NamedTuple):
    """A matrix in its reading's unit, with each series' place in the table of identities."""

    matrix: Matrix
    identity_ids: Integers


class Telemetry:
    def __init__(self, gauges: Gauges, identifier: Identifier) -> None:
        self.dropped = 0
        self._gauges = gauges
        self._identifier = identifier
        self._identities: dict[Identity, int] = {}
        self._ids_by_labels: dict[int, tuple[int, Labels]] = {}
        self._summaries: list[pa.Table] = []

    def read(self, session: Session) -> pa.Table:
        """The window's `samples` facts. Also defines `stg_samples` in the session."""
        engine = self._ratios(metrics.ENGINE)
        self._summarise("engine", engine)
        if not engine or self._lacks_profiling(self._summaries):
            self._summarise("utilization", self._ratios(metrics.UTILIZATION))
        if tensor := self._ratios(metrics.TENSOR):
            clocks = self._fetch(metrics.CLOCK_MHZ)
            self._summarise("tensor_mhz", [self._times_clock(one, clocks) for one in tensor])
        self._summarise("power", self._power())
        self._summarise("memory", self._fetch(metrics.MEMORY_MIB, peaks=True))
        empty = _summary("", _Series(EMPTY, EMPTY.series))
        session.provide("summaries", pa.concat_tables([empty, *self._summaries]))
        columns = list(zip(*self._identities, strict=True)) or [()] * len(Identity._fields)
        identities = pa.table([pa.array(c, pa.string()) for c in columns], Identity._fields)
        numbers = pa.array(np.arange(len(identities)))
        session.provide("identities", identities.append_column("identity_id", numbers))
        return conform(session.table("stg_samples"), facts.SAMPLES)

    def _lacks_profiling(self, engine: list[pa.Table]) -> bool:
        """Whether GPU utilization knows of a period that engine activity misses or calls zero.

        Where profiling works, this spares fetching utilization sample by sample.
        """

        def keys(identity_ids: Integers, seconds: Integers) -> Integers:
            return identity_ids * (DAY // PERIOD) + seconds % DAY // PERIOD

        rows = pa.concat_tables(engine)
        known = keys(rows["identity_id"].to_numpy(), rows["period_at"].to_numpy())
        working = known[rows["mean"].to_numpy() >= 0.0005]
        dropped = self.dropped
        peaks = self._fetch(metrics.UTILIZATION, peaks=True)
        is_spoiled, self.dropped = self.dropped > dropped, dropped
        for one in peaks:
            seen = keys(one.identity_ids[one.matrix.series], one.matrix.ms // 1000)
            busy = seen[one.matrix.values >= 0.05]
            if not (_includes(known, seen) and _includes(working, busy)):
                return True
        return is_spoiled

    def _power(self) -> list[_Series]:
        return self._fetch(metrics.POWER_WATTS) or [
            one._replace(matrix=_watts(one.matrix)) for one in self._fetch(metrics.ENERGY_JOULES)
        ]

    def _fetch(self, reading: metrics.Reading, peaks: bool = False) -> list[_Series]:
        found = []
        for name, matrix in self._gauges.of(reading, peaks).items():
            factor = reading.factors[name]
            if name == "DCGM_FI_DEV_GPU_UTIL_RATIO" and _is_percent(matrix):
                factor = 0.01
            values = matrix.values if factor == 1 else matrix.values * factor
            possible = (values >= 0) & (values <= reading.most)
            self.dropped += len(values) - int(np.count_nonzero(possible))
            if possible.any():
                ids = np.array([self._identity_id(labels) for labels in matrix.labels])
                found.append(_Series(matrix._replace(values=values).where(possible), ids))
        return found

    def _identity_id(self, labels: Labels) -> int:
        # Metrics share their label sets. Keeping a set keeps its id from being used again.
        if (known := self._ids_by_labels.get(id(labels))) is None:
            identity = self._identifier.of_device(labels)
            number = self._identities.setdefault(identity, len(self._identities))
            known = self._ids_by_labels[id(labels)] = (number, labels)
        return known[0]

    def _ratios(self, reading: metrics.Reading) -> list[_Series]:
        return [
            one._replace(matrix=one.matrix._replace(values=np.minimum(one.matrix.values, 1)))
            for one in self._fetch(reading)
        ]

    def _times_clock(self, tensor: _Series, clocks: list[_Series]) -> _Series:
        """Each tensor sample times its card's clock in the same scrape."""
        if not clocks:
            return tensor._replace(matrix=EMPTY)
        cards = np.unique([identity.device for identity in self._identities], return_inverse=True)[
            1
        ]

        def keys(one: _Series) -> Integers:
            return np.asarray((cards[one.identity_ids] << 43)[one.matrix.series] | one.matrix.ms)

        wanted, offered = keys(tensor), np.concatenate([keys(one) for one in clocks])
        mhz = np.concatenate([one.matrix.values for one in clocks])
        paired = np.ones(len(wanted), bool)
        if not np.array_equal(wanted, offered):
            order = np.argsort(offered, kind="stable")
            nearest = order[np.minimum(np.searchsorted(offered[order], wanted), len(order) - 1)]
            mhz, paired = mhz[nearest], offered[nearest] == wanted
        activity = tensor.matrix.values
        believable = paired & ((mhz > _STUCK_CLOCK_MHZ) | (activity < 0.05))
        product = tensor.matrix._replace(values=activity * mhz)
        return tensor._replace(matrix=product.where(believable))

    def _summarise(self, reading: str, found: list[_Series]) -> None:
        self._summaries += [_summary(reading, one) for one in found]


def _includes(keys: Integers, wanted: Integers) -> bool:
    return bool(np.isin(wanted, keys, kind="table").all())


def _summary(reading: str, one: _Series) -> pa.Table:
    """One row per series and period."""
    matrix = one.matrix
    periods = matrix.ms // (PERIOD * 1000)
    starts = group_starts(matrix.series, periods)
    ends = group_ends(starts, len(periods))
    counts, period_at = ends - starts + 1, periods[starts] * PERIOD
    first_ms, last_ms = matrix.ms[starts], matrix.ms[ends]
    gap_ms = np.where(
        counts > 1, (last_ms - first_ms) // np.maximum(counts - 1, 1), matrix.usual_gap_ms()
    )
    return pa.table(
        {
            "reading": pa.repeat(reading, len(starts)),
            "identity_id": one.identity_ids[matrix.series[starts]],
            "period_at": period_at,
            "first_second": first_ms // 1000 - period_at,
            "last_second": last_ms // 1000 - period_at,
            "sample_count": np.minimum(counts, PERIOD),
            "interval_seconds": np.clip((gap_ms + 500) // 1000, 1, PERIOD),
            "mean": np.add.reduceat(matrix.values, starts) / counts,
        }
    )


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
