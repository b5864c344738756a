"""Decodes Prometheus's XOR chunks: tsdb/docs/format/chunks.md in its repository.

A sample's bits begin where the last one's end, so a chunk can only be read from its start. All
chunks are therefore read abreast, the nth sample of each in one step.
"""

import numpy as np
from numpy.typing import NDArray

from gpuledger.metering.sources.prometheus.replies import Floats, Integers
from gpuledger.metering.sources.prometheus.wire import Bytes, varints

MOST_SAMPLES = 20_000_000

Words = NDArray[np.uint64]

# By a time's first four bits, when the first is set: the length of its prefix and of its number.
_PREFIX_BITS = np.array([0] * 8 + [2, 2, 2, 2, 3, 3, 4, 4], np.uint64)
_TIME_BITS = np.array([0] * 8 + [14, 14, 14, 14, 17, 17, 20, 64], np.uint64)


def decode(data: Bytes, starts: Integers, ends: Integers) -> tuple[Integers, Integers, Floats]:
    """Each chunk's count of samples, and all their milliseconds and values, chunk after chunk."""
    counts = data[starts].astype(np.int64) << 8 | data[starts + 1]
    if (total := int(counts.sum())) > MOST_SAMPLES:
        raise ValueError(f"it has over {MOST_SAMPLES:,} samples")
    ms, values = np.empty(total, np.int64), np.empty(total, np.uint64)
    # Longest first, so that the chunks which still have samples are always the first few.
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    places = (np.cumsum(counts) - counts)[order]
    lengths = np.searchsorted(-counts[order], -np.arange(counts.max(initial=0)))
    chunks = _Chunks(data, starts[order] + 2)
    for step, length in enumerate(lengths.tolist()):
        if step:
            chunks.advance(length, is_second=step == 1)
        place = places[:length] + step
        ms[place], values[place] = chunks.ms[:length], chunks.values[:length]
    # The writer leaves up to one byte unused.
    spare_bits = ends[order] * 8 - chunks.bit.view(np.int64)
    if ((spare_bits < 0) | (spare_bits > 8)).any():
        raise ValueError("a chunk's samples do not fill it")
    return counts, ms, values.view(np.float64)


class _Chunks:
    """Each chunk's latest sample, and how far its bits have been read."""

    def __init__(self, data: Bytes, starts: Integers) -> None:
        self._data = data
        padded = np.concatenate([data, np.zeros(24 - len(data) % 8, np.uint8)])
        self._words = padded.view("<u8").byteswap(inplace=True)
        zigzag, after = varints(data, starts)
        self.ms = (zigzag >> 1) ^ -(zigzag & 1)
        self.values = self._peek((after * 8).view(np.uint64))
        self.bit = (after * 8 + 64).view(np.uint64)
        self._gap_ms = np.zeros(len(starts), np.int64)
        self._width = np.zeros(len(starts), np.uint64)
        self._trailing = np.zeros(len(starts), np.uint64)

    def advance(self, length: int, is_second: bool) -> None:
        bit = self.bit[:length]
        if is_second:
            self._gap_ms[:length], after = varints(self._data, bit.view(np.int64) // 8)
            bit[:] = after * 8
            ahead = self._peek(bit)
        else:
            ahead = self._read_gap_changes(bit)
        self.ms[:length] += self._gap_ms[:length]
        self._read_values(bit, ahead)

    def _read_gap_changes(self, bit: Words) -> Words:
        """0: the gap is as before. Else a prefix and its change. Returns the bits that follow."""
        ahead = self._peek(bit)
        changed = np.flatnonzero(ahead.view(np.int64) < 0)
        bit += 1
        kind = ahead[changed] >> 60
        ahead <<= 1
        if not len(changed):
            return ahead
        at, width = bit[changed] - 1 + _PREFIX_BITS[kind], _TIME_BITS[kind]
        number = self._peek(at) >> (64 - width)
        # Unlike two's complement, the range includes its upper end.
        is_negative = number > np.uint64(1) << (width - 1)
        self._gap_ms[changed] += (number - (is_negative.astype(np.uint64) << width)).view(np.int64)
        bit[changed] = at + width
        ahead[changed] = self._peek(at + width)
        return ahead

    def _read_values(self, bit: Words, ahead: Words) -> None:
        """0: as before. 10: bits that differ, placed as before. 11: their place, then the bits."""
        length, differs = len(bit), ahead >> 63
        bit += differs + 1
        if len(moved := np.flatnonzero(ahead >= 3 << 62)):
            place = ahead[moved] >> 51
            self._width[moved] = width = ((place - 1) & 63) + 1  # Zero stands for 64.
            self._trailing[moved] = 64 - (place >> 6 & 31) - width
            bit[moved] += 11
        width = self._width[:length] * differs
        self.values[:length] ^= self._peek(bit) >> (64 - width) << self._trailing[:length]
        bit += width

    def _peek(self, bit: Words) -> Words:
        """The 64 bits from each position. NumPy shifts by 64 to zero."""
        word, offset = (bit >> 6).view(np.int64), bit & 63
        bits: Words = self._words.take(word) << offset
        bits |= self._words[1:].take(word) >> (64 - offset)
        return bits
