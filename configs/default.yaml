# The defaults: the winner has the highest score, from all the evidence that can be had here.
n: 32
