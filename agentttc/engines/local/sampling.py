"""A request's sampling settings, with vLLM's meanings, and drawing a token under them."""

import random
from collections.abc import Sequence
from typing import Annotated, Any

import torch
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from torch import Tensor

from agentttc.engines.base import ChatRequest
from agentttc.errors import RequestRejectedError
from agentttc.problems import first_problem

# Each would change the reply, so ignoring it would be wrong. With the values that change nothing.
_UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    "allowed_token_ids": (),
    "bad_words": ([],),
    "min_tokens": (0,),
    "n": (1,),
    "response_format": ({"type": "text"},),
    "structured_outputs": (),
    "tool_choice": ("auto", "none"),
}
_FROM_MODEL = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")
_GREEDY_BELOW = 1e-5


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Sampling(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    max_tokens: int = Field(ge=1)
    seed: int | None = None
    temperature: float = Field(default=1, ge=0)
    top_k: int = Field(default=0, ge=-1)
    top_p: float = Field(default=1, gt=0, le=1)
    min_p: float = Field(default=0, ge=0, le=1)
    repetition_penalty: float = Field(default=1, gt=0)
    presence_penalty: float = 0
    frequency_penalty: float = 0
    logit_bias: dict[Annotated[int, Field(ge=0)], float] = {}
    stop: Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed)] = []
    stop_token_ids: list[int] = []
    ignore_eos: bool = False

    @classmethod
    def of(cls, request: ChatRequest, generation_config: Any, max_tokens: int) -> "Sampling":
        """As in vLLM, what the request leaves out comes from the model's generation config."""
        given = {key: value for key, value in request.items() if value is not None}
        for key, harmless in _UNSUPPORTED.items():
            if key in given and given[key] not in harmless:
                raise RequestRejectedError(
                    f"the local engine does not support {key}. Leave it out, or use vLLM"
                )
        if "max_completion_tokens" in given:
            given["max_tokens"] = given["max_completion_tokens"]
        stated = generation_config.to_diff_dict()
        defaults = {key: stated[key] for key in _FROM_MODEL if stated.get(key) is not None}
        try:
            return cls.model_validate({"max_tokens": max_tokens} | defaults | given)
        except ValidationError as error:
            raise RequestRejectedError(first_problem(error)) from None

    def adjust(self, logits: Tensor, prompt: list[int], replies: Sequence[list[int]]) -> None:
        """Apply the bias and penalties in place, to a row for each reply."""
        if self.logit_bias:
            logits[:, list(self.logit_bias)] += logits.new_tensor(list(self.logit_bias.values()))
        penalty = self.repetition_penalty
        if penalty == 1 and not (self.presence_penalty or self.frequency_penalty):
            return
        flat, size = logits.view(-1), logits.shape[1]
        places = [row * size + id for row, reply in enumerate(replies) for id in reply]
        said, counts = logits.new_tensor(places, dtype=torch.long).unique(return_counts=True)
        if penalty != 1:
            starts = torch.arange(0, len(flat), size, device=flat.device)[:, None]
            ids = torch.cat([said, (starts + said.new_tensor(list(set(prompt)))).flatten()])
            seen = flat[ids]
            flat[ids] = torch.where(seen > 0, seen / penalty, seen * penalty)
        flat[said] -= self.presence_penalty + self.frequency_penalty * counts

    def draw(self, logits: Tensor, chances: Sequence[float]) -> list[int]:
        """One token a row, by inverting the distribution at that row's chance."""
        if self.temperature < _GREEDY_BELOW:
            return logits.argmax(-1).tolist()
        weights = (logits / self.temperature).softmax(-1)
        if self.min_p:
            weights *= weights >= self.min_p * weights.amax(-1, keepdim=True)
        if 0 < self.top_k < weights.shape[-1]:
            weights *= weights >= weights.topk(self.top_k).values[:, -1:]
        if self.top_p < 1:
            weights *= weights >= _nucleus_floor(weights, self.top_p)
        totals = weights.cumsum(-1)
        targets = totals.new_tensor(chances)[:, None] * totals[:, -1:]
        return torch.searchsorted(totals, targets)[:, 0].tolist()


def chance(seed: int, position: int) -> float:
    """Uniform in (0, 1]. It has no state, so neither a pause nor the batch changes a reply."""
    return 1 - random.Random(f"{seed} {position}").random()


def _nucleus_floor(weights: Tensor, top_p: float, size: int = 64) -> Tensor:
    """Each row's smallest weight within the nucleus, which seldom takes a sort of the whole row."""
    top = weights.topk(min(size, weights.shape[-1])).values
    short = top.cumsum(-1) < top_p * weights.sum(-1, keepdim=True)
    floor = top.gather(-1, short[:, :-1].sum(-1, keepdim=True))
    if size < weights.shape[-1] and (wider := short[:, -1]).any():
        floor[wider] = _nucleus_floor(weights[wider], top_p, size * 8)
    return floor
