"""Slim-SC (arXiv 2509.13990): stop one of two replies that think alike, then take a vote.

The paper embeds thoughts with a sentence model. Here a thought is its bag of words and word
pairs, which needs no second model, and finds the same wording but not a paraphrase.
"""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from agentttc.pool import Candidate, Pool
from agentttc.probes.grid import Floats
from agentttc.strategies.base import Plan, Strategy, finish_all
from agentttc.strategies.vote import Vote

_CUE = re.compile(r"\s*(Alternative|Another|Wait|However|But\b|Hmm)|.*\n\n")
_DIMENSIONS = 1024


class SlimSC(Strategy):
    name: Literal["slim-sc"] = "slim-sc"
    threshold: float = Field(default=0.95, gt=0, le=1)
    """The cosine similarity above which two thoughts are alike."""
    warmup: NonNegativeInt = 2
    """How many of a reply's first thoughts prune nothing."""
    min_tokens: PositiveInt = 25
    """The fewest tokens in a thought."""

    def search(self, pool: Pool) -> Iterator[Plan]:
        chains: dict[int, list[Floats]] = {}
        # For each candidate: where its current thought starts, and how far it has been read.
        marks: dict[int, tuple[int, int]] = {}
        while True:
            drop: dict[int, str] = {}
            for c in pool.candidates:
                if not c.alive or c.index in drop:
                    chains.pop(c.index, None)
                    continue
                for thought in self._new_thoughts(c, marks):
                    chains.setdefault(c.index, []).append(embed(thought))
                    if not (pair := self.redundant(chains, c.index)):
                        continue
                    victim, other = pair if _may_stop(pool.candidates[pair[0]]) else pair[::-1]
                    if _may_stop(pool.candidates[victim]):
                        drop[victim] = f"thinks like candidate {other}"
                        del chains[victim]
                        if victim == c.index:
                            break
            yield Plan(finish_all(pool, but=drop), drop)

    def redundant(
        self, chains: Mapping[int, Sequence[Floats]], grown: int
    ) -> tuple[int, int] | None:
        """If the newest thought of `grown` is like another's: the more repetitive, the other."""
        if len(chains[grown]) <= self.warmup:
            return None
        newest = chains[grown][-1]
        likeness = {i: max(np.dot(chain, newest)) for i, chain in chains.items() if i != grown}
        nearest = max(likeness, key=likeness.__getitem__, default=None)
        if nearest is None or likeness[nearest] <= self.threshold:
            return None
        keeps = repetitiveness(chains[nearest]) > repetitiveness(chains[grown])
        return (nearest, grown) if keeps else (grown, nearest)

    def rank(self, pool: Pool) -> list[Candidate]:
        return Vote().rank(pool)

    def _new_thoughts(self, c: Candidate, marks: dict[int, tuple[int, int]]) -> list[str]:
        pieces, thoughts = c.tokens.pieces, []
        start, read = marks.get(c.index, (0, 0))
        end = len(pieces) if c.reasoning_end is None else c.reasoning_end
        for place in range(read, end):
            # A blank line may be two tokens.
            cue = _CUE.match(pieces[place]) or pieces[place - 1 : place + 1] == ["\n", "\n"]
            if cue and place - start >= self.min_tokens:
                thoughts.append("".join(pieces[start:place]))
                start = place
        marks[c.index] = start, max(read, end)
        return thoughts


def embed(thought: str) -> Floats:
    words = re.findall(r"\w+", thought.casefold())
    terms = [*words, *map(" ".join, pairwise(words))]
    places = np.array([zlib.crc32(term.encode(errors="replace")) for term in terms], np.int64)
    counts = np.bincount(places % _DIMENSIONS, minlength=_DIMENSIONS)
    return counts / max(float(np.linalg.norm(counts)), 1.0)


def repetitiveness(chain: Sequence[Floats]) -> float:
    """The mean similarity between two of a reply's own thoughts."""
    pairs = (np.array(chain) @ np.array(chain).T)[np.triu_indices(len(chain), 1)]
    return float(pairs.mean()) if len(pairs) else 0.0


def _may_stop(candidate: Candidate) -> bool:
    return candidate.index > 0 and not candidate.tokens.finish
