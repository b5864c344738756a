"""Rounding and splitting. Amounts are Decimals with their currency's decimals, never floats."""

from collections.abc import Iterable, Mapping
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from functools import reduce
from typing import TypeVar

Key = TypeVar("Key")

# ISO 4217. Babel has CLDR's figures, which differ from these and change between releases.
_DECIMALS = {
    **dict.fromkeys(("BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW", "PYG"), 0),
    **dict.fromkeys(("RWF", "UGX", "UYI", "VND", "VUV", "XAF", "XOF", "XPF"), 0),
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
    **dict.fromkeys(("CLF", "UYW"), 4),
}
_EXACT = Context(prec=MAX_PREC)


def decimals_of(currency: str) -> int:
    return _DECIMALS.get(currency, 2)


def rounded(value: Fraction | Decimal | int, places: int) -> Decimal:
    """Half up, and away from zero below it, so that a credit mirrors its charge."""
    numerator, denominator = value.as_integer_ratio()
    units = (2 * abs(numerator) * 10**places + denominator) // (2 * denominator)
    return _decimal(units if numerator >= 0 else -units, places)


def money(value: Fraction | Decimal | int, currency: str) -> Decimal:
    return rounded(value, decimals_of(currency))


def total(amounts: Iterable[Decimal], currency: str) -> Decimal:
    return money(reduce(_EXACT.add, amounts, Decimal(0)), currency)


def percent_of(amount: Decimal, percent: Decimal, currency: str) -> Decimal:
    return money(Fraction(amount) * Fraction(percent) / 100, currency)


def trimmed(value: Fraction | Decimal, at_least: int = 0, at_most: int = 24) -> Decimal:
    """With no more decimals than it needs."""
    denominator = value.as_integer_ratio()[1]
    places = next((n for n in range(at_least, at_most) if 10**n % denominator == 0), at_most)
    return rounded(value, places)


def apportion(whole: Decimal, exact: Mapping[Key, Fraction], places: int) -> dict[Key, Decimal]:
    """Round parts that add up to about `whole` so that they add up to it exactly."""
    scaled = {key: part * 10**places for key, part in exact.items()}
    units = {key: part.numerator // part.denominator for key, part in scaled.items()}
    each, spare = divmod(int(Fraction(whole) * 10**places) - sum(units.values()), len(units))
    # Spare units go to those who lost most to rounding, and ties to whoever is listed first.
    for key in sorted(units, key=lambda key: units[key] - scaled[key])[:spare]:
        units[key] += 1
    return {key: _decimal(count + each, places) for key, count in units.items()}


def _decimal(units: int, places: int) -> Decimal:
    # Arithmetic would be cut to the context's 28 digits; text is not.
    return Decimal(f"{units}E-{places}")
