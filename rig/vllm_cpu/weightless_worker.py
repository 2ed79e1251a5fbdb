"""A vLLM worker with no model: it says what the playbook does, with made-up logprobs.

Loaded with `--distributed-executor-backend weightless_worker.WeightlessExecutor`. Everything
above the model runner is vLLM's own: routes, parsers, metrics, scheduler and cache managers.
"""

import itertools
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from cache_layers import layer_configs, settle_block_size
from playbook import Playbook
from vllm import SamplingParams
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.attention.backends.utils import get_supported_kv_cache_layouts
from vllm.v1.executor.uniproc_executor import UniProcExecutor
from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT, LogprobsLists, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from agentttc.plugin import is_asked_for, wire

UNSCRIPTED = "There is no script for this."
FIRST_RIVAL = 150_000  # Any ordinary ids will do.


@dataclass
class Sequence:
    params: SamplingParams
    reply: Iterator[int]
    random: np.random.Generator
    # It samples its first token once so many are computed.
    prefill_length: int = 0


class WeightlessExecutor(UniProcExecutor):
    def _init_executor(self):
        settle_block_size(self.vllm_config)
        self.driver_worker = WeightlessWorker(self.vllm_config, 0, 0, "")


class WeightlessWorker(WorkerBase):
    def __init__(self, *args):
        super().__init__(*args)
        self._tokenizer = cached_tokenizer_from_config(self.model_config)
        self._playbook = Playbook()
        self._sequences = {}
        self._steps = []
        self._pace = {"step": 0.0, "prefilled": 0.0, "decoded": 0.0, "context": 0.0}
        self._busy_until = 0.0
        self._has_plugin = is_asked_for()

    # What a test calls, through POST /collective_rpc.

    def add_script(self, script):
        self._playbook.add(json.loads(script))

    def set_pace(self, pace):
        self._pace = json.loads(pace)

    def take_steps(self):
        steps, self._steps = self._steps, []
        return steps

    # What the engine calls.

    def execute_model(self, scheduled):
        for id in scheduled.finished_req_ids:
            self._sequences.pop(id, None)
        if not scheduled.total_num_scheduled_tokens:
            return EMPTY_MODEL_RUNNER_OUTPUT
        cached = scheduled.scheduled_cached_reqs
        computed = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        for request in scheduled.scheduled_new_reqs:
            self._admit(request)
            computed[request.req_id] = request.num_computed_tokens
        self._lengths = {id: computed[id] + n for id, n in scheduled.num_scheduled_tokens.items()}
        self._take_time(computed)
        return None

    def sample_tokens(self, grammar_output):
        """A grammar is not applied, so a script must follow it."""
        running = [self._sequences[id] for id in self._lengths]
        sampled = [
            [next(sequence.reply)] if length >= sequence.prefill_length else []
            for sequence, length in zip(running, self._lengths.values(), strict=True)
        ]
        logprobs = self._logprobs(running, sampled)
        return ModelRunnerOutput(list(self._lengths), sampled, logprobs)

    def _admit(self, request):
        ids, params = request.prefill_token_ids, request.sampling_params
        if request.req_id not in self._sequences:  # Else it is back after a preemption.
            reply = self._playbook.answer(self._tokenizer, ids, params.seed)
            reply = reply or self._tokenizer.encode(UNSCRIPTED)
            endless = itertools.chain(reply, itertools.repeat(self._tokenizer.eos_token_id))
            random = np.random.default_rng(params.seed or 0)
            self._sequences[request.req_id] = Sequence(params, endless, random)
        self._sequences[request.req_id].prefill_length = len(ids)

    def _take_time(self, computed):
        prefilled = decoded = 0
        for id, length in self._lengths.items():
            if computed[id] < self._sequences[id].prefill_length:
                prefilled += length - computed[id]
            decoded += length >= self._sequences[id].prefill_length
        contexts = list(self._lengths.values())
        work = {"step": 1, "prefilled": prefilled, "decoded": decoded, "context": sum(contexts)}
        start = max(time.monotonic(), self._busy_until)
        self._steps.append([start, prefilled, decoded, contexts])
        self._busy_until = start + sum(self._pace[name] * work[name] for name in work)
        time.sleep(max(0.0, self._busy_until - time.monotonic()))

    def _logprobs(self, running, sampled):
        """The sampled token is the likeliest, and its rivals lie at a random depth below it."""
        width = max(sequence.params.num_logprobs or 0 for sequence in running)
        ids = np.tile(FIRST_RIVAL + np.arange(1 + width, dtype=np.int32), (len(running), 1))
        ids[:, :2] = [[tokens[0] if tokens else 0] for tokens in sampled]
        depths = np.array([[sequence.random.uniform(2, 9)] for sequence in running], np.float32)
        values = -depths - np.arange(1 + width, dtype=np.float32) / 10
        values[:, :2] = -0.1
        for row, sequence in enumerate(running):
            if named := sequence.params.logprob_token_ids:
                ids[row, 1 : 1 + len(named)] = named
                if self._has_plugin and wire.ASK in (sequence.params.extra_args or ()):
                    values[row, 1 : 1 + len(named)] = _probe_columns(sequence, len(named))
        return LogprobsLists(ids, values, np.ones(len(running), np.int64))

    def get_kv_cache_layer_configs(self):
        return layer_configs(self.vllm_config)

    def get_supported_kv_cache_layouts(self):
        return [layout.name for layout in get_supported_kv_cache_layouts([])]

    def determine_available_memory(self):
        return self.cache_config.kv_cache_memory_bytes

    def compile_or_warm_up_model(self):
        return CompilationTimes(0.0, 0.0)

    def get_supported_tasks(self):
        return ("generate",)

    def initialize_from_config(self, kv_cache_configs):
        """Blocks are only counted."""

    def execute_dummy_batch(self):
        time.sleep(0.001)  # An idle data-parallel rank would spin.

    def shutdown(self):
        """It holds nothing."""


def _probe_columns(sequence, count):
    """What agentttc's plugin would put there, for a probe that gives noise."""
    if count <= wire.columns_for(0, floats=2):
        return wire.Status.OK, *sequence.random.uniform(size=count - 1)
    return wire.Status.OK, *sequence.random.integers(2**24, size=count - 1)
