"""Hourly rates, and the one way in which they are handed to SQL.

DuckDB divides decimals as floats, so a rate goes to SQL as a whole number of 1e-14 of the currency.
The macro in sql/usage/cost_of.rule.sql turns sums of those back into money.
"""

from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

GIB = 2**30
RATE = pa.decimal128(38, 0)
_SCALE = 10**14


class Rates(NamedTuple):
    """In the general currency. None where there is no price."""

    per_held_hour: Fraction | None
    """Per device-hour, per byte-hour of storage, or per unit of an operator's meter."""
    per_core_hour: Fraction | None
    per_memory_byte_hour: Fraction | None
    per_billing_hour: Fraction | None = None
    """For one of Slurm's billing units."""


def scaled(rate: Fraction | None, meter: str) -> Decimal | None:
    """A meter's hourly rate as a `RATE`. One for a byte would round away, so it is for a GiB."""
    units = GIB if meter in ("storage", "memory") else 1
    return None if rate is None else _scaled(rate.numerator * units, rate.denominator)


@lru_cache(maxsize=1024)
def _scaled(numerator: int, denominator: int) -> Decimal:
    return Decimal(round(Fraction(numerator * _SCALE, denominator)))
