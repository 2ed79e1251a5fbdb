"""The share of the gap, from the draft to a perfect pick, that a selector closes."""

import numpy as np

RESAMPLES = 10_000


def gap_closed(picked, draft, perfect):
    """With its 95% interval, from resampling the pools. Each argument has one value a pool."""
    gain, gap = np.subtract(picked, draft), np.subtract(perfect, draft)
    samples = np.random.default_rng(0).integers(len(gap), size=(RESAMPLES, len(gap)))
    shares = gain[samples].sum(1) / np.maximum(gap[samples].sum(1), 1e-9)
    return float(gain.sum() / (gap.sum() or 1)), *map(float, np.percentile(shares, [2.5, 97.5]))


def gap_text(picked, draft, perfect):
    return "{:.2f} ({:.2f} to {:.2f})".format(*gap_closed(picked, draft, perfect))


def correct_at_top(scores, correct):
    """With each candidate as the draft in turn, a tie at the top is shared evenly."""
    best = max((score for score in scores if score is not None), default=None)
    return float(np.mean([right for s, right in zip(scores, correct, strict=True) if s == best]))
