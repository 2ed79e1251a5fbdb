# 32 candidates at each edit, picked by Consilience's score alone from those that are not broken.
n: 32
strategy: consilience
evidence: [static]
waves: false
