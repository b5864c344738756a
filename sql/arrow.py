"""Turns Python values into Arrow tables, the small inputs of a model.

`pyarrow.array`, and all that calls it, imports pandas to ask whether it was given a Series. That
costs a command a quarter of a second, so columns of plain values are laid out here.
"""

import sys
from array import array as packed
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

_TYPE_CODES = {pa.int8(): "b", pa.int16(): "h", pa.int32(): "i", pa.int64(): "q", pa.float64(): "d"}
_WHOLE_DECIMAL, _DECIMAL_LIMIT = pa.decimal128(38, 0), 10**38


def array(values: Iterable[Any], kind: pa.DataType) -> pa.Array:
    """Like `pyarrow.array`, which is left the nested and rarer types."""
    values = list(values)
    data: list[Any]
    if kind in _TYPE_CODES:
        data = [packed(_TYPE_CODES[kind], [0 if value is None else value for value in values])]
    elif kind == pa.string():
        texts = [b"" if value is None else value.encode() for value in values]
        data = [packed("i", accumulate(map(len, texts), initial=0)), b"".join(texts)]
    elif kind == pa.bool_():
        data = [_bits(values)]
    elif kind == _WHOLE_DECIMAL:
        data = [b"".join(map(_decimal_bytes, values))]
    else:
        return pa.array(values, kind)
    known = pa.py_buffer(_bits([v is not None for v in values])) if None in values else None
    return pa.Array.from_buffers(kind, len(values), [known, *map(pa.py_buffer, data)])


def from_columns(schema: pa.Schema, columns: Iterable[Iterable[object]]) -> pa.Table:
    arrays = [array(values, kind) for values, kind in zip(columns, schema.types, strict=True)]
    return pa.Table.from_arrays(arrays, schema=schema)


def from_rows(schema: pa.Schema, rows: Iterable[Sequence[object]]) -> pa.Table:
    columns = list(zip(*rows, strict=True))
    return from_columns(schema, columns) if columns else empty(schema)


def empty(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)


def _decimal_bytes(value: Decimal | int | None) -> bytes:
    whole = int(value or 0)
    if whole != (value or 0) or abs(whole) >= _DECIMAL_LIMIT:
        raise pa.ArrowInvalid(f"{value} is not a whole number of at most 38 digits.")
    return whole.to_bytes(16, sys.byteorder, signed=True)


def _bits(flags: Sequence[object]) -> bytes:
    return np.packbits(np.array(flags, bool), bitorder="little").tobytes()
