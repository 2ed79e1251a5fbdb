"""Ways in: the mini-swe-agent model classes."""
