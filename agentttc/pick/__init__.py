"""Chooses among finished patches, for `agentttc pick`."""
