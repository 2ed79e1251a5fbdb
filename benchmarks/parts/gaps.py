"""The share of the gap, from the draft to a perfect pick, that a selector closes."""

import numpy as np

from agentttc.statistics import p_value


def gap_closed(picked, draft, perfect):
    """With its 95% interval. Each argument has one value a pool.

    As in Fieller's method, the interval holds each share, from -1 to 1 in hundredths, at which the
    paired test cannot tell the gain from that share of the gap.
    """
    gain, gap = np.subtract(picked, draft), np.subtract(perfect, draft)
    closed = float(gain.sum() / (gap.sum() or 1))
    shares = [
        share
        for share in (hundredths / 100 for hundredths in range(-100, 101))
        if p_value((gain - share * gap) / max(1, 1 - share)) >= 0.05
    ]
    return closed, min([closed, *shares]), max([closed, *shares])


def gap_text(picked, draft, perfect):
    return "{:.2f} ({:.2f} to {:.2f})".format(*gap_closed(picked, draft, perfect))


def correct_at_top(scores, correct):
    """With each candidate as the draft in turn, a tie at the top is shared evenly."""
    best = max((score for score in scores if score is not None), default=None)
    return float(np.mean([right for s, right in zip(scores, correct, strict=True) if s == best]))
