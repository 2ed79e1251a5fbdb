"""Spreading work over threads and machines."""
