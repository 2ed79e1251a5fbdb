# Consilience, less the thoughts that are unlikely to win. It may pick another winner.
strategy:
  name: consilience
  prune: {rounds: [], odds: 0.5}
evidence: [static]
waves: false
