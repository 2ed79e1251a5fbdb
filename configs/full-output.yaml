# For models that barely think: score each candidate's whole reply, action included.
n: 32
strategy: consilience
scope: full
evidence: [static]
waves: false
