# The defaults: 32 candidates at each edit, picked by Consilience.
n: 32
strategy: consilience
