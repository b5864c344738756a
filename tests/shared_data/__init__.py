"""Tests on public data sets that are kept beside the checkout, not in it."""

from pathlib import Path

DATA = Path(__file__).parents[3] / "shared" / "data"
