"""Hands out final hidden states, so that a probe trains without a second copy of the model.

A client has vLLM score a reply as part of a prompt. vLLM answers that with one array, a row for
each token, and the plugin puts the hidden states in its place.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from agentttc.plugin.wire import CAPTURE


class _Rows(NamedTuple):
    start: int
    stop: int
    # Runs of hidden states, by their first position. They wait on the host, to spare the GPU.
    chunks: dict[int, Tensor]


class Capture:
    def __init__(self, runner: Any) -> None:
        self._worker = runner.prompt_logprobs_worker
        self._rows: dict[int, _Rows] = {}

    def attach(self) -> None:
        self._score = self._worker.compute_prompt_token_id_logprobs
        self._worker.compute_prompt_token_id_logprobs = self.score

    def add(self, slot: int, request: Any) -> None:
        self._rows.pop(slot, None)
        params = request.sampling_params
        scored = params and params.prompt_logprob_token_ids is not None
        if scored and CAPTURE in (params.extra_args or ()):
            self._rows[slot] = _Rows(params.prompt_logprob_start or 0, request.prompt_len - 1, {})

    def score(self, to_logits: Any, hidden: Tensor, batch: Any, *args: Any) -> dict[str, Tensor]:
        scores: dict[str, Tensor] = self._score(to_logits, hidden, batch, *args)
        for index, slot in enumerate(batch.idx_mapping_np.tolist()) if self._rows else ():
            if not (rows := self._rows.get(slot)):
                continue
            first = int(batch.num_computed_prefill_tokens_np[index])
            start = max(rows.start, first)
            stop = min(rows.stop, first + int(batch.num_scheduled_tokens[index]))
            if start < stop:
                offset = int(batch.query_start_loc_np[index]) - first
                rows.chunks[start] = hidden[offset + start : offset + stop].to("cpu", copy=True)
            if (request := batch.req_ids[index]) in scores:
                scores[request] = torch.cat(list(self._rows.pop(slot).chunks.values())).float()
        return scores
