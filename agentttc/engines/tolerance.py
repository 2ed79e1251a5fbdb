"""Which of the fields that we add to a request a server takes, learnt from its refusals."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from agentttc.engines.base import ChatRequest

_VLLM_OWN = ("stream_interval", "return_tokens_as_token_ids")
# What we can do without, cheapest first, and the words by which a refusal names each.
_NAMES = {
    "stream_interval": "stream_interval",
    "return_tokens_as_token_ids": "return_tokens_as_token_ids",
    "seed": "seed|random_seed",
    "stream_options": "stream_options|include_usage",
    "stream": r"stream(?:ing|ed)?",
    "logprobs": r"(?:top_?)?log[ _]?prob\w*",
}
_STREAM_WITH_TOOLS = "stream beside tools"
_CAP = re.compile(r"max|most|less|greater|between|range|exceed|limit|[<>≤]", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.])\d{1,3}(?![\w]|\.\d)")
_ABOUT_A_FIELD = re.compile(
    r"unsupported|not (?:supported|allowed|permitted)|unrecogni[sz]ed|unknown|unexpected"
    r"|additional prop|param|invalid[ _](?:argument|request)|bad request",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Tolerance:
    refused: frozenset[str] = frozenset()
    most_logprobs: int | None = None

    def __or__(self, other: "Tolerance") -> "Tolerance":
        caps = [cap for cap in (self.most_logprobs, other.most_logprobs) if cap is not None]
        return Tolerance(self.refused | other.refused, min(caps, default=None))

    def __str__(self) -> str:
        cap = [f"top_logprobs over {self.most_logprobs}"] * (self.most_logprobs is not None)
        return ", ".join([*sorted(self.refused), *cap])

    def fit(self, body: ChatRequest) -> ChatRequest:
        left_out = set(self.refused)
        if "stream" in left_out or (_STREAM_WITH_TOOLS in left_out and body.get("tools")):
            left_out |= {"stream", "stream_options", "stream_interval"}
        if "logprobs" in left_out:
            left_out |= {"logprobs", "top_logprobs", "return_tokens_as_token_ids"}
        fitted = {key: value for key, value in body.items() if key not in left_out}
        if self.most_logprobs is not None and "top_logprobs" in fitted:
            fitted["top_logprobs"] = min(fitted["top_logprobs"], self.most_logprobs)
        return fitted


def concession_named(reason: str, sent: ChatRequest) -> Tolerance | None:
    """What to give up, where the server's reason for refusing `sent` names a field of ours."""
    named = [name for name, words in _NAMES.items() if name in sent and _has(reason, words)]
    if "logprobs" in named and _CAP.search(reason) and (asked := sent.get("top_logprobs")):
        lower = [number for number in map(int, _NUMBER.findall(reason)) if number < asked]
        if cap := max(lower, default=asked // 2):
            return Tolerance(most_logprobs=cap)
    if not named:
        return None
    if named[0] == "stream" and sent.get("tools") and _has(reason, r"tools?|function\w*"):
        return _without(_STREAM_WITH_TOOLS)
    return _without(named[0])


def concessions_to_try(reason: str, sent: ChatRequest, proven: set[str]) -> Iterator[Tolerance]:
    """Where a gateway says only that some field is wrong: each that may be, and then all."""
    theirs = sent.keys() - _NAMES.keys() - {"model"}
    if not _ABOUT_A_FIELD.search(reason) or _has(reason, "|".join(map(re.escape, theirs))):
        return
    suspects = [name for name in _NAMES if name in sent and name not in proven]
    if own := [name for name in suspects if name in _VLLM_OWN]:
        yield _without(*own)
    yield from (_without(name) for name in suspects if name not in own)
    if len(suspects) > 1:
        yield _without(*suspects)


def _without(*names: str) -> Tolerance:
    return Tolerance(frozenset(names))


def _has(reason: str, words: str) -> bool:
    return bool(re.search(rf"(?<![a-z_])(?:{words})(?![a-z_])", reason, re.IGNORECASE))
