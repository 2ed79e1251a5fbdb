# A control: as many candidates as `consilience`, under the same rules, but picked by lot.
# What it gains over `baseline` comes from dropping malformed replies, not from ranking.
n: 32
strategy: random
evidence: [static]
waves: false
