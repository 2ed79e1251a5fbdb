# The defaults: sample in waves until the step is settled, and pick by all the evidence at hand.
