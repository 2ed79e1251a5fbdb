"""Wraps a model runner's methods. All of it runs after the graphed forward pass.

It never changes logits or tokens, and it reads nothing back from the device.
"""

import copy
import logging
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import ValidationError
from torch import Tensor

from agentttc.plugin.answers import Answer, Answers
from agentttc.plugin.capture import Capture
from agentttc.plugin.wire import ASK, Ask, Status
from agentttc.probes.modules import DecodeStep, Position
from agentttc.probes.sequence import TrackedScorer

logger = logging.getLogger("vllm.agentttc")


class _Asker(NamedTuple):
    answer: Answer
    trace: str = ""
    # Where its reply starts, and how many tokens it has to prefill.
    reply_start: int = 0
    prefill_length: int = 0


class Hooks:
    def __init__(self, runner: Any, folder: Path | None) -> None:
        self._runner = runner
        model = runner.model_config
        self._answers = Answers(
            folder, runner.device, model.get_hidden_size(), model.get_vocab_size()
        )
        self._capture = Capture(runner) if folder else None
        # By the runner's slot. The device holds each one's answer as an id, since only it knows
        # which rows are whose when tokens are speculated.
        self._askers: dict[int, _Asker] = {}
        self._answer_ids = torch.zeros(runner.max_num_reqs, dtype=torch.long, device=runner.device)
        # Set while the runner samples a batch in which some request asked.
        self._batch: Any = None
        self._columns: dict[Answer, Tensor] = {}

    def attach(self) -> None:
        runner = self._runner
        self._add_requests, runner.add_requests = runner.add_requests, self.add_requests
        self._sample, runner.sample = runner.sample, self.sample
        owner, name = runner.model_state, "compute_sample_logits"
        if not hasattr(owner, name):  # As on the CPU runner.
            owner, name = runner.model, "compute_logits"
        self._compute_logits = getattr(owner, name)
        setattr(owner, name, self.compute_logits)
        if self._capture:
            self._capture.attach()

    def add_requests(self, scheduled: Any) -> None:
        """New requests, and those that come back after a preemption."""
        requests = scheduled.scheduled_new_reqs
        askers = [self._asker(request) for request in requests]
        self._add_requests(scheduled)
        for request, asker in zip(requests, askers, strict=True):
            slot = self._runner.req_states.req_id_to_index[request.req_id]
            if asker:
                self._askers[slot] = asker
                self._answer_ids[slot].fill_(id(asker.answer))
            elif self._askers.pop(slot, None):
                self._answer_ids[slot].fill_(0)
            if self._capture:
                self._capture.add(slot, request)

    def _asker(self, request: Any) -> _Asker | None:
        params = request.sampling_params
        if not (params and params.logprob_token_ids and ASK in (params.extra_args or ())):
            return None
        # The token API makes a client ask for top logprobs too. They would be computed for nothing.
        request.sampling_params = copy.copy(params)
        request.sampling_params.logprobs = None
        try:
            return self._seat(request, Ask.model_validate_json(params.extra_args[ASK]))
        except ValidationError:
            return self._refused(Status.BAD_ASK)
        except Exception:  # Raising would end the server for everyone.
            logger.exception("a probe could not be set up")
            return self._refused(Status.FAILED)

    def _seat(self, request: Any, ask: Ask) -> _Asker:
        answer = self._answers.find(ask)
        too_narrow = len(request.sampling_params.logprob_token_ids) < answer.columns
        if too_narrow or ask.resumed >= request.prompt_len:
            return self._refused(Status.BAD_ASK)
        if not isinstance(answer.probe, TrackedScorer):
            return _Asker(answer)
        if self._runner.vllm_config.speculative_config:
            return self._refused(Status.SPECULATION)
        trace, start = ask.trace or request.req_id, request.prompt_len - ask.resumed
        answer.probe.seat(trace, ask.parent, request.prefill_token_ids[start:])
        return _Asker(answer, trace, start, len(request.prefill_token_ids))

    def _refused(self, status: Status) -> _Asker:
        return _Asker(self._answers.refusals[status])

    def sample(self, hidden: Tensor, batch: Any, *args: Any, **kwargs: Any) -> Any:
        if self._askers.keys().isdisjoint(batch.idx_mapping_np.tolist()):
            return self._sample(hidden, batch, *args, **kwargs)
        self._batch, self._columns = batch, {}
        try:
            result = self._sample(hidden, batch, *args, **kwargs)
        finally:
            self._batch = None
        logprobs = result[0].logprobs_tensors.logprobs  # Column 0 is the sampled token's.
        answer_ids = self._answer_ids[batch.expanded_idx_mapping, None]
        for answer, columns in self._columns.items():
            target = logprobs[:, 1 : 1 + columns.shape[1]]
            target.copy_(torch.where(answer_ids == id(answer), columns, target))
        return result

    def compute_logits(self, hidden: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """The probes run here, because the runner goes on to mask the logits in place."""
        logits: Tensor = self._compute_logits(hidden, *args, **kwargs)
        if (batch := self._batch) is not None:
            askers = [self._askers.get(slot) for slot in batch.idx_mapping_np.tolist()]
            for answer in {asker.answer for asker in askers if asker}:
                step = DecodeStep(logits, hidden)
                if isinstance(answer.probe, TrackedScorer):
                    tokens = batch.input_ids[batch.logits_indices]
                    step = DecodeStep(logits, hidden, tokens, _positions(batch, askers, answer))
                self._columns[answer] = answer(step)
        return logits


def _positions(batch: Any, askers: list[_Asker | None], answer: Answer) -> list[Position | None]:
    """A request that is partway through its prefill has a row too, but samples nothing."""
    lengths = (batch.num_computed_tokens_np + batch.num_scheduled_tokens).tolist()
    return [
        Position(asker.trace, length - asker.reply_start)
        if asker and asker.answer is answer and length >= asker.prefill_length
        else None
        for asker, length in zip(askers, lengths, strict=True)
    ]
