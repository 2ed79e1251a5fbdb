# Consilience, less its weakest openings and its stragglers. It may pick another winner.
strategy:
  name: consilience
  prune: {}
