"""A logged pool, cut down to what the page draws."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentttc.actions import Action, text_of
from agentttc.engines.base import CONFIDENCE
from agentttc.log.records import CandidateRecord, PoolRecord, StepRecord
from agentttc.rescore.engine import length_of
from agentttc.strategies import STRATEGIES, Strategy
from agentttc.strategies.base import WHOLE_TEXT
from agentttc.view.standings import ranked, reason_for

Values = NDArray[np.float64]

# A curve is stored as whole numbers up to this, which compress far better than floats.
_LEVELS = 255
_CHARACTERS_FOR_THE_CHOSEN = 40_000
_CHARACTERS_OF_PROMPT = 4_000


@dataclass(frozen=True)
class Detail:
    points: int
    # Of a thought that is neither the winner's nor the draft's. Actions are compared, so never cut.
    characters: int
    # Of what a command printed.
    output: int


FULL = Detail(points=160, characters=8_000, output=4_000)
THIN = Detail(points=48, characters=160, output=400)


def pool_view(record: StepRecord, pool: PoolRecord, detail: Detail) -> dict[str, Any]:
    strategy = STRATEGIES.from_log(pool.settings.get("strategy"))  # Only for its windows.
    signals = {
        c.index: {name: np.array(values, dtype=np.float64) for name, values in c.signals.items()}
        for c in pool.candidates
    }
    ranges = _ranges(list(signals.values()))
    longest = max(len(c.pieces) for c in pool.candidates)
    stride = max(1, -(-longest // detail.points))
    candidates = []
    for candidate in ranked(pool):
        own = signals[candidate.index]
        chosen = candidate.index in (0, pool.winner)
        limit = _CHARACTERS_FOR_THE_CHOSEN if chosen else detail.characters
        fields = {"index", "fate", "score", "scope", "parent", "inherited", "evidence"}
        candidates.append(
            candidate.model_dump(include=fields, exclude={"evidence": {"similarity"}})
            | {
                "tokens": length_of(candidate),
                "scored": candidate.scored_tokens,
                "reason": reason_for(pool, candidate),
                "thought": clip("".join(candidate.pieces[: candidate.reasoning_end]), limit),
                "action": action_text(candidate),
                "curves": {k: _thinned(own[k], stride, ranges[k]) for k in own if k in ranges},
                "windows": _windows(strategy, candidate, own.get(CONFIDENCE)),
            }
        )
    seen = record.prompt.messages[-1:] if record.prompt else []
    return pool.model_dump(include={"settings", "scope", "winner", "why", "cut", "evidence"}) | {
        "seen": clip("".join(map(text_of, seen)), _CHARACTERS_OF_PROMPT),
        "stride": stride,
        "levels": _LEVELS,
        "ranges": ranges,
        "candidates": candidates,
        "pauses": [[m.candidate, m.tokens] for m in pool.moves if m.kind == "pause"],
    }


def action_text(candidate: CandidateRecord) -> str:
    """Empty if it was never decoded. A reply that did not parse is shown as it was written."""
    if not candidate.actions:
        return "".join(candidate.pieces[candidate.reasoning_end :]) if candidate.message else ""
    return "\n\n".join(str(Action(*action)) for action in candidate.actions)


def clip(text: str, limit: int) -> str:
    over = len(text) - limit
    return f"{text[:limit]}\n[{over:,} more characters are not shown]" if over > 0 else text


def _ranges(signals: list[dict[str, Values]]) -> dict[str, tuple[float, float]]:
    ranges = {}
    for name in dict.fromkeys(name for own in signals for name in own):
        values = np.concatenate([own[name] for own in signals if name in own])
        if len(values := values[np.isfinite(values)]):
            ranges[name] = float(values.min()), float(values.max())
    return ranges


def _thinned(values: Values, stride: int, span: tuple[float, float]) -> list[int]:
    """The mean of every `stride` tokens, as a level; -1 where there is no value."""
    if not len(values):
        return []
    starts, usable = np.arange(0, len(values), stride), np.isfinite(values)
    sums = np.add.reduceat(np.where(usable, values, 0), starts)
    counts = np.add.reduceat(usable, starts, dtype=int)
    levels = (sums / np.maximum(counts, 1) - span[0]) * _LEVELS / (span[1] - span[0] or 1)
    thinned: list[int] = np.where(counts, levels.round(), -1).astype(int).tolist()
    return thinned


def _windows(
    strategy: Strategy | None, candidate: CandidateRecord, confidence: Values | None
) -> list[dict[str, Any]]:
    """The stretches that the score came from, each with its mean, before any thinning."""
    if confidence is None or not candidate.scored_tokens or candidate.score is None:
        return []
    positions = np.flatnonzero(np.isfinite(confidence[: candidate.scored_tokens]))
    if not (count := len(positions)):
        return []
    windows = strategy.score_windows(count) if strategy else {WHOLE_TEXT: slice(0, count)}
    parts = {name: positions[window] for name, window in windows.items()}
    return [
        {
            "name": name,
            "start": int(part[0]),
            "end": int(part[-1]) + 1,
            "mean": round(float(confidence[part].mean()), 3),
        }
        for name, part in parts.items()
    ]
