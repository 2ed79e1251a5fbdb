"""ZIP-RC as published: the model itself learns to put the joint in some reserved logits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import transformers
from rich.progress import Progress
from torch import Tensor
from torch.nn import functional

from agentttc.probes.grid import Grid
from agentttc.train.light import VALUE_WINDOW, joints_of

TEACHER_TOP_K = 32


class Sample(NamedTuple):
    prompt: list[int]
    ids: list[int]
    label: float


class Teacher(NamedTuple):
    """The base model's likeliest tokens at each position, with their log-probabilities."""

    ids: Tensor
    logprobs: Tensor

    @classmethod
    def of(cls, logits: Tensor, reserved: range, top_k: int = TEACHER_TOP_K) -> "Teacher":
        top = _policy(logits, reserved).topk(top_k)
        return cls(top.indices.cpu(), top.values.cpu())

    def divergence(self, logits: Tensor, reserved: range) -> Tensor:
        """The paper's KL term. It renormalises the teacher, so even the base model's is not 0."""
        teacher = self.logprobs.to(logits.device).log_softmax(-1)
        return (teacher.exp() * (teacher - self._student(logits, reserved))).sum(-1).mean()

    def drift(self, logits: Tensor, reserved: range) -> float:
        """The KL divergence, with all other tokens taken as one."""
        top = torch.stack([self.logprobs, self._student(logits, reserved).cpu()]).double().exp()
        teacher, student = torch.cat([top, 1 - top.sum(-1, keepdim=True)], -1).clamp(min=1e-9)
        return float((teacher * (teacher / student).log()).sum(-1).mean())

    def _student(self, logits: Tensor, reserved: range) -> Tensor:
        return _policy(logits, reserved).gather(-1, self.ids.to(logits.device))


def _policy(logits: Tensor, reserved: range) -> Tensor:
    ids = torch.arange(reserved.start, reserved.stop, device=logits.device)
    return logits.index_fill(-1, ids, -torch.inf).log_softmax(-1)


def grid_loss(logits: Tensor, reserved: range, cells: Tensor) -> Tensor:
    return functional.cross_entropy(logits[:, reserved.start : reserved.stop], cells)


def reserve(module: Any, first_id: int, cells: int) -> range:
    """The ids that follow the tokenizer's last. The vocabulary grows if it lacks the rows."""
    rows = module.get_output_embeddings().weight.shape[0]
    if rows < first_id + cells:
        module.resize_token_embeddings(first_id + cells, mean_resizing=False)
    with torch.no_grad():  # Equal rows start as a uniform joint, at an ordinary level.
        weight = module.get_output_embeddings().weight
        weight[first_id : first_id + cells] = weight[:first_id].mean(0)
    return range(first_id, first_id + cells)


@dataclass(frozen=True)
class Finetuner:
    # Gives a fresh copy of the base model. Only one is held at a time.
    load: Callable[[], Any]
    first_id: int
    epochs: int
    rate: float
    batch: int
    kl_weight: float
    progress: Progress

    def train(
        self, grid: Grid, training: Sequence[Sample], validation: Sequence[Sample]
    ) -> tuple[Any, list[float], float]:
        """The model; and on the validation replies, its values and its drift from the base."""
        # As published, a soft label goes whole to the nearest value of the grid.
        values = [grid.values[abs(grid.values - v).argmin()] for v in self._beliefs(grid, training)]
        module = self.load()
        reserved = reserve(module, self.first_id, grid.cells)
        with torch.no_grad():
            samples = self.progress.track([*training, *validation], description="base model")
            teachers = [Teacher.of(_logits(module, sample), reserved) for sample in samples]

        def loss(index: int) -> Tensor:
            logits = _logits(module, training[index])
            cells = _cells(grid, values[index], training[index], logits)
            divergence = teachers[index].divergence(logits, reserved)
            return grid_loss(logits, reserved, cells) + self.kl_weight * divergence

        self._fit("model", module, loss, len(training))
        scores, drift = [], 0.0
        with torch.no_grad():
            for sample, teacher in zip(validation, teachers[len(training) :], strict=True):
                logits = _logits(module, sample)
                scores.append(_value(grid, logits, reserved))
                drift += teacher.drift(logits, reserved) / len(validation)
        return module, scores, drift

    def _beliefs(self, grid: Grid, training: Sequence[Sample]) -> list[float]:
        grid, critic = grid.model_copy(update={"value_bins": 2}), self.load()
        reserved = reserve(critic, self.first_id, grid.cells)

        def loss(index: int) -> Tensor:
            sample = training[index]
            logits = _logits(critic, sample)
            return grid_loss(logits, reserved, _cells(grid, sample.label, sample, logits))

        self._fit("critic", critic, loss, len(training))
        with torch.no_grad():
            samples = self.progress.track(training, description="soft labels")
            return [_value(grid, _logits(critic, sample), reserved) for sample in samples]

    def _fit(self, name: str, module: Any, loss: Callable[[int], Tensor], size: int) -> None:
        batches = [b for _ in range(self.epochs) for b in torch.randperm(size).split(self.batch)]
        optimiser = torch.optim.AdamW(module.parameters(), self.rate, (0.9, 0.95), weight_decay=0)
        schedule = transformers.get_cosine_schedule_with_warmup(
            optimiser, len(batches) // 20, len(batches)
        )
        bar = self.progress.add_task(name, total=self.epochs * size)
        if module.device.type == "cuda":
            module.gradient_checkpointing_enable()
        module.train()
        for batch in batches:
            for index in batch.tolist():
                (value := loss(index)).div(len(batch)).backward()
                self.progress.update(bar, advance=1, description=f"{name}: loss {value.item():.3f}")
            torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
        module.eval()


def _logits(module: Any, sample: Sample) -> Tensor:
    """Row t is what the reply's token t was sampled from."""
    ids = torch.tensor([sample.prompt + sample.ids[:-1]], device=module.device)
    with torch.autocast("cuda", torch.bfloat16, enabled=module.device.type == "cuda"):
        output = module(input_ids=ids, use_cache=False, logits_to_keep=len(sample.ids))
    logits: Tensor = output.logits[0].float()
    return logits


def _cells(grid: Grid, value: float, sample: Sample, logits: Tensor) -> Tensor:
    return joints_of(grid, value, len(sample.ids)).to(logits.device)


def _value(grid: Grid, logits: Tensor, reserved: range) -> float:
    joints = logits[-VALUE_WINDOW:, reserved.start : reserved.stop].softmax(-1)
    return float(grid.expected_reward(joints.cpu().double().numpy()).mean())
