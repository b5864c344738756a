"""Collects facts, stores them, and measures usage. Knows nothing of prices."""
