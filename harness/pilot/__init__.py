"""The pilot: label the candidates of a baseline run's edits, and compare every selector on them."""
