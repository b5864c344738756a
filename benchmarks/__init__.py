"""Measures speed, memory and disk: `make benchmark`."""
