"""Fits the score's weights to labelled pools, and tests the fit on tasks that it has not seen."""
