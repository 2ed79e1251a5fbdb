# The plain agent, through the same code: one sample a step.
n: 1
