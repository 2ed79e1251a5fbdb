"""Fits probes to captured hidden states: ZIP-RC's head alone, STEP's MLP and the SeqScorer.

Labels alone are best predicted by how hard the task is, which helps no pick. So the loss has two
parts: one keeps scores probabilities, and one ranks the edits of a pool against each other.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from agentttc.probes.card import Steps
from agentttc.probes.grid import Grid
from agentttc.probes.modules import GridHead, StepMLP
from agentttc.probes.sequence import SeqScorer
from agentttc.train.features import Example, Siblings

# A reply's value is the mean over this many of its last positions.
VALUE_WINDOW = 32
# Scores of siblings may differ little, as probabilities must on a hard task, and still rank well.
_SHARPNESS = 4.0
_SIBLINGS_A_GROUP, _GROUPS_A_BATCH = 4, 2
_PATIENCE = 5
_REPLIES_SAMPLED, _ROWS_SAMPLED = 1024, 8
_RATES = {"head": 1e-3, "mlp": 1e-3, "sequence": 1e-4}

_binary_loss = functional.binary_cross_entropy_with_logits


class _Reading(NamedTuple):
    # What a strategy would give to each whole reply.
    scores: Tensor
    # Gives the loss that keeps the outputs calibrated.
    loss: Callable[[], Tensor]


_Read = Callable[[Siblings], _Reading]


class Fitted(NamedTuple):
    module: nn.Module
    scores: Callable[[Siblings], list[float]]


@dataclass(frozen=True)
class Trainer:
    training: Sequence[Siblings]
    # These choose the epoch.
    validation: Sequence[Siblings]
    epochs: int
    progress: Progress
    device: torch.device

    def head(self, grid: Grid) -> Fitted:
        """A critic learns right from wrong; its beliefs are the labels of the head that is kept."""
        binary = grid.model_copy(update={"value_bins": 2})
        critic = self._grid_head("critic", binary, lambda example: example.label)
        beliefs = {
            example: belief
            for pool in (*self.training, *self.validation)
            for example, belief in zip(pool, critic.scores(pool), strict=True)
        }
        return self._grid_head("head", grid, beliefs.__getitem__)

    def _grid_head(self, name: str, grid: Grid, value: Callable[[Example], float]) -> Fitted:
        def targets(examples: Siblings) -> Tensor:
            return self._joined([joints_of(grid, value(each), len(each.ids)) for each in examples])

        def read(examples: Siblings) -> _Reading:
            logits = head.net(self._joined([each.hidden for each in examples]))
            values = (logits.softmax(-1) @ rewards).split([len(each.ids) for each in examples])
            scores = torch.stack([each[-VALUE_WINDOW:].mean() for each in values])
            return _Reading(scores, lambda: functional.cross_entropy(logits, targets(examples)))

        head = GridHead(self._hidden_size, grid.cells)
        rewards = torch.tensor(grid.expected_reward(np.eye(grid.cells))).float().to(self.device)
        counts = torch.stack([targets(pool).sum(0) for pool in self.training]).sum(0)
        _start_at(head.net[-1], counts.log1p())
        return self._fit_standardised(name, head, read, lambda each: each.hidden, _RATES["head"])

    def mlp(self, steps: Steps) -> Fitted:
        def read(examples: Siblings) -> _Reading:
            traces = [_at_steps(example, steps) for example in examples]
            lengths = list(map(len, traces))
            logits = mlp.net(self._joined(traces))[:, 0]
            labels = logits.new_tensor(np.repeat([each.label for each in examples], lengths))
            scores = torch.stack([each.mean() for each in logits.sigmoid().split(lengths)])
            return _Reading(scores, lambda: _binary_loss(logits, labels))

        mlp = StepMLP(self._hidden_size)
        _start_at(mlp.net[-1], self._log_odds)
        return self._fit_standardised(
            "scorer", mlp, read, lambda each: _at_steps(each, steps), _RATES["mlp"]
        )

    def sequence(self, steps: Steps) -> Fitted:
        """As in Gambit, a reply's label is predicted at its last step alone."""

        def read(examples: Siblings) -> _Reading:
            traces = [_at_steps(example, steps) for example in examples]
            padded = scorer(pad_sequence(traces, batch_first=True).to(self.device))
            logits = [row[: len(trace)] for row, trace in zip(padded, traces, strict=True)]
            last = torch.stack([each[-1] for each in logits])
            labels = last.new_tensor([example.label for example in examples])
            scores = torch.stack([each.sigmoid().mean() for each in logits])
            return _Reading(scores, lambda: _binary_loss(last, labels))

        scorer = SeqScorer(self._hidden_size)
        _start_at(scorer.head, self._log_odds)
        return self._fit("scorer", scorer, read, _RATES["sequence"])

    def _fit_standardised(
        self,
        name: str,
        probe: GridHead | StepMLP,
        read: _Read,
        rows: Callable[[Example], Tensor],
        rate: float,
    ) -> Fitted:
        """Train on standardised states, and then make the first layer take raw ones."""
        replies = self._replies
        sampled = (rows(replies[i]) for i in torch.randperm(len(replies))[:_REPLIES_SAMPLED])
        sample = torch.cat([each[torch.randint(len(each), [_ROWS_SAMPLED])] for each in sampled])
        spread, mean = torch.std_mean(sample.float().to(self.device), 0, correction=0)
        spread.clamp_(min=1e-3)
        with probe.net.register_forward_pre_hook(lambda _, inputs: (inputs[0] - mean) / spread):
            fitted = self._fit(name, probe, read, rate)
        with torch.no_grad():
            weight, bias = probe.net.get_parameter("0.weight"), probe.net.get_parameter("0.bias")
            weight.div_(spread)
            bias.sub_(weight @ mean)
        return fitted

    def _fit(self, name: str, module: nn.Module, read: _Read, rate: float) -> Fitted:
        """Keeps the epoch with the lowest validation loss."""
        optimiser = torch.optim.AdamW(module.to(self.device).parameters(), rate, weight_decay=1e-5)
        bar = self.progress.add_task(name, total=self.epochs)
        history: list[float] = []
        for _ in range(self.epochs):
            module.train()
            for groups in _batches(self.training):
                optimiser.zero_grad()
                _loss(read, groups).backward()
                nn.utils.clip_grad_norm_(module.parameters(), 1.0)
                optimiser.step()
            with torch.no_grad():
                module.eval()
                history.append(fmean(_loss(read, [pool]).item() for pool in self.validation))
            if (since_best := len(history) - 1 - int(np.argmin(history))) == 0:
                best = copy.deepcopy(module.state_dict())
            description = f"{name}: validation loss {min(history):.4f}"
            self.progress.update(bar, advance=1, description=description)
            if since_best == _PATIENCE:
                break
        self.progress.remove_task(bar)
        module.load_state_dict(best)
        return Fitted(module.requires_grad_(False), lambda pool: read(pool).scores.tolist())

    def _joined(self, rows: list[Tensor]) -> Tensor:
        return torch.cat(rows).to(self.device, torch.float32)

    @property
    def _replies(self) -> list[Example]:
        return list(chain(*self.training))

    @property
    def _hidden_size(self) -> int:
        return self.training[0][0].hidden.shape[1]

    @property
    def _log_odds(self) -> Tensor:
        return torch.tensor(fmean(example.label for example in self._replies)).logit(1e-3)


def ranking_loss(scores: Tensor, groups: Sequence[Siblings]) -> Tensor:
    """The logistic loss over pairs of edits from one group, each by how far its labels differ."""
    gaps = []
    for group in groups:
        labels, edits = scores.new_tensor([(each.label, each.edit) for each in group]).T
        gaps.append((labels[:, None] - labels).relu() * edits[:, None] * edits)
    weights, logits = torch.block_diag(*gaps), _SHARPNESS * scores.logit(1e-6)
    losses = functional.softplus(logits - logits[:, None])
    loss: Tensor = (weights * losses).sum() / weights.sum().clamp(min=1)
    return loss


def joints_of(grid: Grid, value: float, length: int) -> Tensor:
    """The label of each position: the reply's one value, and the tokens that follow this one.

    The two nearest bins share the value, so that close siblings keep their order.
    """
    shares = (1 - abs(grid.values - value) * (grid.value_bins - 1)).clip(min=0)
    remaining = np.eye(grid.shape[1])[grid.cell(0, np.arange(length)[::-1])]
    return torch.from_numpy(shares[:, None] * remaining[:, None]).flatten(1).float()


def _loss(read: _Read, groups: Sequence[Siblings]) -> Tensor:
    reading = read(list(chain(*groups)))
    return reading.loss() + ranking_loss(reading.scores, groups)


def _batches(pools: Sequence[Siblings]) -> Iterator[list[Siblings]]:
    """Each reply once, beside some of its siblings."""
    groups = [
        [pool[index] for index in part.tolist()]
        for pool in pools
        for part in torch.randperm(len(pool)).split(_SIBLINGS_A_GROUP)
    ]
    for part in torch.randperm(len(groups)).split(_GROUPS_A_BATCH):
        yield [groups[index] for index in part.tolist()]


@torch.no_grad()
def _start_at(last_layer: nn.Module, logits: Tensor) -> None:
    """A probe that has learnt nothing gives every reply the base rate."""
    last_layer.get_parameter("weight").zero_()
    last_layer.get_parameter("bias").copy_(logits)


def _at_steps(example: Example, steps: Steps) -> Tensor:
    """The end of the reply counts as a step, so that a short one has a label."""
    return example.hidden[sorted({*steps.ends(example.ids[:-1]), len(example.ids) - 1})]
