"""Probes turn a decode step's logits or final hidden state into a few floats a token.

`card`, `grid` and `signals` describe probes and need no torch. The other modules run them.
"""
