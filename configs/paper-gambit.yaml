# Gambit (arXiv 2608.08020) with its authors' values, which suit thoughts of 20,000 tokens and
# more: a shorter one ends before the first round. Add your model's scorer:
#
#   ttc: {preset: paper-gambit, strategy: {scorer: scorer.safetensors}}
n: 256
strategy: {name: gambit, swap: 16, warmup: 12000, interval: 200, floor: 0.1, stop_after: 1}
evidence: []
waves: false
# Its 256 thoughts must run at once, beside those of other agents.
limits: {deadline: 86400, in_flight: 2048}
