"""From OpenAI-shaped logprobs to tokens and their confidence."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from agentttc.engines.base import CONFIDENCE, Readout, Tokens
from agentttc.errors import CapabilityError

_CLAMPED_INFINITY = -9999.0
_USUAL_MAX_LOGPROBS = 20
ID_PREFIX = "token_id:"


def token_confidence(logprobs: Iterable[float | None], k: int) -> float:
    """Minus the mean of the k largest usable logprobs: high when the distribution is peaked."""
    top = [p for p in logprobs if p is not None and _CLAMPED_INFINITY < p < math.inf]
    top.sort()
    del top[:-k]
    return -sum(top) / len(top) if top else math.nan


def logprobs_to_request(k: int) -> int:
    """One spare: vLLM's chat API lists the sampled token first, which can displace rank k."""
    return k if k == _USUAL_MAX_LOGPROBS else k + 1


def read_pieces(entries: Sequence[dict[str, Any]]) -> Tokens:
    ids, pieces = [], []
    for entry in entries:
        piece = entry.get("token") or ""
        if piece.startswith(ID_PREFIX):
            ids.append(int(piece[len(ID_PREFIX) :]))
            piece = bytes(entry.get("bytes") or ()).decode(errors="replace")
        elif isinstance(entry.get("id"), int):
            ids.append(entry["id"])
        pieces.append(piece)
    return Tokens(ids, pieces)


def read_logprobs(entries: Sequence[dict[str, Any]], k: int, from_chat: bool = True) -> Tokens:
    tokens = read_pieces(entries)
    confidence = tokens.signals[CONFIDENCE] = []
    for entry in entries:
        top = [rival.get("logprob") for rival in entry.get("top_logprobs") or ()]
        if from_chat and len(top) == k and None not in top and top[0] < top[-1]:
            # With no room for a spare, rank k may be missing. Rank k - 1 is the nearest to it.
            top[0] = top[-1]
        confidence.append(token_confidence(top, k))
    return tokens


@dataclass(frozen=True)
class TopLogprobs:
    """Confidence from the token API of a stock vLLM."""

    readout: Readout

    def sampling(self, extra_args: dict[str, Any], **trace: Any) -> dict[str, Any]:
        return {"logprobs": self.readout.top_k}

    def read(self, entries: Sequence[dict[str, Any]], ids: list[int]) -> Tokens:
        tokens = read_logprobs(entries, self.readout.top_k, from_chat=False)
        tokens.ids = ids
        return tokens


def no_logprobs(url: str) -> CapabilityError:
    return CapabilityError(
        f"{url} returned no logprobs, so the strategy cannot score a candidate; use the default "
        "preset, which ranks by evidence, or a server that supports top_logprobs (vLLM with "
        "--max-logprobs 20, its default)"
    )
