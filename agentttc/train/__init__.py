"""Trains ZIP-RC heads and step scorers. `examples` and `splits` need no torch."""
