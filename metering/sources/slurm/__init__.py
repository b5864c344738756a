"""Slurm accounting records, read from sacct."""
