"""Labelled pools: the candidates of real steps, each with whether it turned out right."""
