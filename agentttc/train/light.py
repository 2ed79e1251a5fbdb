"""Fits probes to captured hidden states: ZIP-RC's head alone, STEP's MLP and the SeqScorer."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from agentttc.probes.card import Steps
from agentttc.probes.grid import Grid
from agentttc.probes.modules import DecodeStep, GridHead, StepMLP
from agentttc.probes.sequence import SeqScorer
from agentttc.train.features import Example

# A reply's value is the mean over this many of its last positions.
VALUE_WINDOW = 32
_PATIENCE = 5
_ROWS_AT_ONCE = 8192


class Fitted(NamedTuple):
    module: nn.Module
    # The score that a strategy would give to a whole reply.
    score: Callable[[Example], float]


@dataclass(frozen=True)
class Trainer:
    training: Sequence[Example]
    validation: Sequence[Example]
    epochs: int
    progress: Progress
    device: torch.device

    def head(self, grid: Grid) -> Fitted:
        """A critic learns right from wrong; its beliefs are the labels of the head that is kept."""
        binary = grid.model_copy(update={"value_bins": 2})
        critic = self._grid_head("critic", binary, lambda example: example.correct)
        return self._grid_head("head", grid, critic.score)

    def _grid_head(self, name: str, grid: Grid, value: Callable[[Example], float]) -> Fitted:
        def rows(example: Example) -> tuple[Tensor, Tensor]:
            return example.hidden, torch.from_numpy(cells_of(grid, value(example), example.ids))

        def score(example: Example) -> float:
            joints = self._run(head, example.hidden[-VALUE_WINDOW:])
            return float(grid.expected_reward(joints.double().numpy()).mean())

        head = GridHead(self.training[0].hidden.shape[1], grid.cells)
        nn.init.zeros_(head.get_parameter("net.0.weight"))
        self._fit_rows(name, head.net, rows, functional.cross_entropy, rate=1e-3, batch=256)
        return Fitted(head, score)

    def mlp(self, steps: Steps) -> Fitted:
        def rows(example: Example) -> tuple[Tensor, Tensor]:
            hidden = _at_steps(example, steps)
            return hidden, torch.full((len(hidden), 1), float(example.correct))

        mlp = StepMLP(self.training[0].hidden.shape[1])
        loss = functional.binary_cross_entropy_with_logits
        self._fit_rows("scorer", mlp.net, rows, loss, rate=1e-4, batch=128)
        return Fitted(mlp, lambda example: float(self._run(mlp, _at_steps(example, steps)).mean()))

    def sequence(self, steps: Steps) -> Fitted:
        """As in Gambit, the loss is taken at a reply's last step alone."""

        def loss(examples: Sequence[Example]) -> Tensor:
            traces = [_at_steps(example, steps) for example in examples]
            logits = scorer(pad_sequence(traces, batch_first=True).to(self.device))
            last = logits[range(len(traces)), [len(trace) - 1 for trace in traces]]
            labels = last.new_tensor([example.correct for example in examples])
            return functional.binary_cross_entropy_with_logits(last, labels)

        @torch.no_grad()
        def score(example: Example) -> float:
            return float(scorer(_at_steps(example, steps)[None].to(self.device)).sigmoid().mean())

        scorer = SeqScorer(self.training[0].hidden.shape[1]).to(self.device)
        self._fit(
            "scorer",
            scorer,
            lambda batch: loss([self.training[index] for index in batch.tolist()]),
            lambda: float(np.mean([loss([example]).item() for example in self.validation])),
            size=len(self.training),
            rate=1e-4,
            batch=8,
        )
        return Fitted(scorer, score)

    def _fit_rows(
        self,
        name: str,
        net: nn.Sequential,
        rows: Callable[[Example], tuple[Tensor, Tensor]],
        loss: Callable[[Tensor, Tensor], Tensor],
        rate: float,
        batch: int,
    ) -> None:
        """Train on standardised states, and then make the first layer take raw ones."""
        inputs, labels = map(torch.cat, zip(*map(rows, self.training), strict=True))
        held_inputs, held_labels = map(torch.cat, zip(*map(rows, self.validation), strict=True))
        sample = inputs[torch.randperm(len(inputs))[:_ROWS_AT_ONCE]].float().to(self.device)
        mean, spread = sample.mean(0), sample.std(0, correction=0).clamp(min=1e-3)
        net.to(self.device)

        def loss_on(hidden: Tensor, targets: Tensor) -> Tensor:
            return loss(net((hidden.to(self.device) - mean) / spread), targets.to(self.device))

        def held_loss() -> float:
            parts = zip(
                held_inputs.split(_ROWS_AT_ONCE), held_labels.split(_ROWS_AT_ONCE), strict=True
            )
            return sum(loss_on(x, y).item() * len(y) for x, y in parts) / len(held_labels)

        self._fit(
            name, net, lambda i: loss_on(inputs[i], labels[i]), held_loss, len(inputs), rate, batch
        )
        with torch.no_grad():
            weight, bias = net.get_parameter("0.weight"), net.get_parameter("0.bias")
            weight.div_(spread)
            bias.sub_(weight @ mean)

    def _fit(
        self,
        name: str,
        module: nn.Module,
        loss: Callable[[Tensor], Tensor],
        held_loss: Callable[[], float],
        size: int,
        rate: float,
        batch: int,
    ) -> None:
        """Keeps the epoch with the lowest validation loss. `loss` takes a batch of indices."""
        optimiser = torch.optim.AdamW(module.parameters(), rate, weight_decay=1e-5)
        bar = self.progress.add_task(name, total=self.epochs)
        history: list[float] = []
        for _ in range(self.epochs):
            module.train()
            for indices in torch.randperm(size).split(batch):
                optimiser.zero_grad()
                loss(indices).backward()
                nn.utils.clip_grad_norm_(module.parameters(), 1.0)
                optimiser.step()
            with torch.no_grad():
                module.eval()
                history.append(held_loss())
            if (since_best := len(history) - 1 - int(np.argmin(history))) == 0:
                best = copy.deepcopy(module.state_dict())
            description = f"{name}: validation loss {min(history):.4f}"
            self.progress.update(bar, advance=1, description=description)
            if since_best == _PATIENCE:
                break
        self.progress.update(bar, total=len(history))
        module.load_state_dict(best)

    @torch.no_grad()
    def _run(self, probe: nn.Module, hidden: Tensor) -> Tensor:
        output: Tensor = probe(DecodeStep(torch.empty(0), hidden.to(self.device)))
        return output.cpu()


def cells_of(grid: Grid, value: float, reply: Sequence[int]) -> np.ndarray:
    """The label of each position: the reply's one value, and the tokens that follow this one."""
    return grid.cell(float(value), np.arange(len(reply))[::-1])


def _at_steps(example: Example, steps: Steps) -> Tensor:
    """The end of the reply counts as a step, so that a short one has a label."""
    return example.hidden[sorted({*steps.ends(example.ids[:-1]), len(example.ids) - 1})]
