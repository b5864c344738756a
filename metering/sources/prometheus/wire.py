"""The little of Protocol Buffers that remote read needs, for many messages at once.

The protobuf library would make a Python object of each label and chunk, which costs more than
decoding their samples.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuledger.metering.sources.prometheus.replies import Integers

Bytes = NDArray[np.uint8]

_NUMBER, _BYTES = 0, 2


class Fields(NamedTuple):
    """Fields in the order they were written."""

    message: Integers
    number: Integers
    value: Integers
    """For a field of bytes, their count."""
    starts: Integers
    ends: Integers

    def numbered(self, number: int) -> "Fields":
        chosen = np.flatnonzero(self.number == number)
        return Fields(*(column[chosen] for column in self))


def fields(data: Bytes, starts: Integers, ends: Integers) -> Fields:
    """The fields of the messages that lie between these offsets."""
    message = np.flatnonzero(starts < ends)
    at, found = starts[message], [Fields(*[message[:0]] * 5)]
    while len(message):
        key, at = varints(data, at)
        value, at = varints(data, at)
        has_bytes = key & 7 == _BYTES
        after = at + value * has_bytes
        is_known = has_bytes | (key & 7 == _NUMBER)
        if not (is_known & (at <= after) & (after <= ends[message])).all():
            raise ValueError("a message is malformed")
        found.append(Fields(message, key >> 3, value, at, after))
        has_more = after < ends[message]
        message, at = message[has_more], after[has_more]
    columns = [np.concatenate(column) for column in zip(*found, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return Fields(*(column[order] for column in columns))


def varints(data: Bytes, starts: Integers) -> tuple[Integers, Integers]:
    """The number at each offset, and the offset after it."""
    values, after = data[starts].astype(np.int64), starts + 1
    going = np.flatnonzero(values > 127)
    values &= 127
    for shift in range(7, 70, 7):
        if not len(going):
            break
        byte = data[after[going]].astype(np.int64)
        values[going] |= (byte & 127) << shift
        after[going] += 1
        going = going[byte > 127]
    return values, after


def varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 127 and shift < 63:
        value |= (byte & 127) << shift
        at, shift = at + 1, shift + 7
    return value | byte << shift, at + 1


def field(number: int, value: int | bytes) -> bytes:
    """One field as it is sent."""
    if isinstance(value, int):
        return _spelled(number << 3 | _NUMBER) + _spelled(value % 2**64)
    return _spelled(number << 3 | _BYTES) + _spelled(len(value)) + value


def _spelled(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _spelled(value >> 7)
