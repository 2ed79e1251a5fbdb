"""One step for all candidates of all prompts. This runs on the engine's thread, and only there."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from agentttc.engines.base import Readout
from agentttc.engines.local.cache import CachedRun, Stack, start_from
from agentttc.engines.local.memory import free_bytes, gigabytes
from agentttc.engines.local.model import Model
from agentttc.engines.local.sampling import Sampling, chance
from agentttc.engines.local.signals import SignalReader
from agentttc.errors import EngineError, SetupError
from agentttc.probes.modules import DecodeStep, Position
from agentttc.probes.signals import ProbeReading

DRAFT = -1  # The candidate number of a draft.
_CHUNK = 256  # Tokens prefilled between two decode steps.


@dataclass(eq=False)
class CachedPrompt:
    """A prompt but for its last token, which each candidate computes to get its first logits."""

    ids: list[int]
    run: CachedRun
    # The latest draft, which candidates may fork from.
    drafts: list[CachedRun] = field(default_factory=list)


@dataclass(eq=False)
class RequestGroup:
    """The candidates of one request."""

    ids: list[int]
    sampling: Sampling
    prompt: CachedPrompt | None = None
    runs: dict[int, CachedRun] = field(default_factory=dict)
    stack: Stack = field(default_factory=Stack)
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    def trace(self, candidate: int | None) -> str:
        """The name under which a probe remembers the candidate."""
        return f"{self.name}/{candidate}"


@dataclass(eq=False)
class Row:
    """A candidate that is being decoded."""

    pool: RequestGroup
    candidate: int
    reply: list[int]
    seed: int
    readout: Readout | None
    parent: int | None = None
    admitted: bool = False
    run: CachedRun | None = None
    prefilled: int = 0


class Token(NamedTuple):
    id: int
    reading: ProbeReading


class Batch:
    def __init__(self, model: Model, reader: SignalReader, cached_prompts: int) -> None:
        self._model, self._reader = model, reader
        self._cached_prompts = cached_prompts
        self._prompts: list[CachedPrompt] = []  # Most recently used last.
        self._allowance = 0  # Tokens that this step may still prefill.

    @torch.inference_mode()
    def step(self, rows: Sequence[Row]) -> dict[Row, Token | Exception]:
        """Prefill a chunk at most, then decode a token for every row that is ready."""
        if (refused := self._admit(rows)) is not None:
            return refused
        self._allowance = _CHUNK
        pools: dict[RequestGroup, list[Row]] = {}
        for row in rows:
            if row.admitted and self._prepare(row):
                pools.setdefault(row.pool, []).append(row)
        return self._decode(pools) if pools else {}

    def _admit(self, rows: Sequence[Row]) -> dict[Row, Token | Exception] | None:
        """Let rows in while each could reach its limit. The others wait for memory to free up."""
        if all(row.admitted for row in rows):
            return None
        room = free_bytes(self._model.device) // self._model.bytes_per_token
        room -= sum(_tokens_to_come(row) for row in rows if row.admitted)
        for row in rows:
            if row.admitted:
                continue
            need = _tokens_to_come(row)
            if row.pool.prompt is None and not self._find(row.pool.ids[:-1]):
                need += len(row.pool.ids)
            if need <= room:
                row.pool.prompt = row.pool.prompt or self._prompt(row.pool.ids[:-1])
                row.admitted = True
                room -= need
            elif any(other.admitted for other in rows):
                break
            elif self._prompts:
                del self._prompts[0]
                return {}
            else:
                size = self._model.bytes_per_token
                message = (
                    f"the prompt and its reply need {gigabytes(need * size)} of memory, and "
                    f"{gigabytes(room * size)} is free. Lower max_tokens, or use a smaller model"
                )
                return {row: SetupError(message)}
        return None

    def _find(self, ids: list[int]) -> CachedPrompt | None:
        return next((prompt for prompt in self._prompts if prompt.ids == ids), None)

    def _prompt(self, ids: list[int]) -> CachedPrompt:
        donors = [self._model.empty, *(prompt.run for prompt in self._prompts)]
        prompt = self._find(ids) or CachedPrompt(ids, start_from(donors, ids))
        # An agent's earlier step is part of its new one, and need not be kept as well.
        others = [other for other in self._prompts if other.ids != ids[: len(other.ids)]]
        self._prompts = [*others, prompt][-self._cached_prompts :]
        return prompt

    def _prepare(self, row: Row) -> bool:
        """Whether all but the row's last token are in the cache, after working towards that."""
        pool, prompt = row.pool, row.pool.prompt
        assert prompt is not None
        if not self._fill(row, prompt.run, prompt.ids, None):
            return False
        ids = [pool.ids[-1], *row.reply][:-1]
        if row.run is None:
            if ids and not self._allowance:
                return False  # The row that is being prefilled may become a better donor.
            row.run = start_from([self._model.empty, *prompt.drafts, *pool.runs.values()], ids)
            pool.runs[row.candidate] = row.run
            trace, parent = pool.trace(row.candidate), pool.trace(row.parent)
            self._reader.seat(row.readout, trace, parent, row.reply)
            if row.candidate == DRAFT:
                prompt.drafts = [row.run]
        return self._fill(row, row.run, ids, prompt.run)

    def _fill(self, row: Row, run: CachedRun, ids: list[int], prompt: CachedRun | None) -> bool:
        if chunk := ids[len(run) : len(run) + self._allowance]:
            self._model.prefill(run, chunk, prompt)
            self._allowance -= len(chunk)
            row.prefilled += len(chunk)
        return len(run) == len(ids)

    def _decode(self, pools: dict[RequestGroup, list[Row]]) -> dict[Row, Token | Exception]:
        rows = [row for members in pools.values() for row in members]
        groups = [
            (pool.prompt.run, pool.stack, [row.run for row in members if row.run is not None])
            for pool, members in pools.items()
            if pool.prompt
        ]
        last = [(row.reply or row.pool.ids)[-1] for row in rows]
        logits, hidden = self._model.decode(groups, last)
        if not logits.amax(-1).isfinite().all():
            raise EngineError("the model's logits are not finite. Set ttc.local.dtype to float32")
        positions = [Position(row.pool.trace(row.candidate), len(row.reply)) for row in rows]
        step = DecodeStep(logits, hidden, torch.tensor(last, device=logits.device), positions)
        readings = self._reader(step, [row.readout for row in rows])

        ids: list[int] = []
        for pool, members in pools.items():
            block = logits[len(ids) : len(ids) + len(members)]
            pool.sampling.adjust(block, pool.ids, [row.reply for row in members])
            ids += pool.sampling.draw(block, [chance(row.seed, len(row.reply)) for row in members])
        for row, token in zip(rows, ids, strict=True):
            row.reply.append(token)
        return dict(zip(rows, map(Token, ids, readings), strict=True))


def _tokens_to_come(row: Row) -> int:
    return row.pool.sampling.max_tokens - len(row.run or ())
