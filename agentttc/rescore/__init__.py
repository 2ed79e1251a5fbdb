"""Replays logged pools through the real search, under other settings and with no model."""
