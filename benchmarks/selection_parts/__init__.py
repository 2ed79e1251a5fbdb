"""The replays and timings of selection.py."""
