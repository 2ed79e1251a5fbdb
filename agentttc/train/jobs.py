"""What `agentttc train` does, from labelled replies to a file with its card."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from rich.progress import Progress
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from agentttc.engines.local.loading import fetching, pick_device
from agentttc.engines.local.template import render
from agentttc.engines.server import Endpoint
from agentttc.errors import InputError
from agentttc.probes.card import Card, Steps
from agentttc.probes.files import build, read_published, save_probe
from agentttc.probes.grid import PAPER_EDGES, Grid
from agentttc.train.examples import Rollouts
from agentttc.train.features import Example, InProcess, Served, Source, check_ids, gather_examples
from agentttc.train.finetune import Finetuner, Sample
from agentttc.train.light import Trainer
from agentttc.train.metrics import measure
from agentttc.train.splits import folds_of, validation_tasks

HEAD_FILE = "head.safetensors"

Labelled = TypeVar("Labelled", Example, Sample)


@dataclass(frozen=True)
class TrainingJob:
    data: Sequence[Rollouts]
    out: Path
    progress: Progress
    seed: int = 0

    def __post_init__(self) -> None:
        if len({reply.correct for each in self.data for reply in each.replies}) < 2:
            raise InputError(
                "training needs both right and wrong replies; give labelled pools, or a graded "
                "run in which some steps fanned out"
            )
        validation_tasks(self.tasks, self.seed)
        if self.out.is_file() or (self.out.is_dir() and any(self.out.iterdir())):
            raise InputError(f"{self.out} exists; remove it, or choose another --out")

    @property
    def tasks(self) -> list[str]:
        return sorted({each.task for each in self.data})

    def capture(
        self, endpoint: Endpoint | None, model: str | None, cache: Path | None
    ) -> tuple[str, list[Example]]:
        """The model's name and the replies' hidden states."""

        async def gather() -> tuple[str, list[Example]]:
            source: Source
            if endpoint:
                source = await Served.at(endpoint, model)
            elif model:
                source = InProcess(model, _load(model), _tokenizer(model))
            else:
                raise InputError("give --url for a vLLM server, or --model to load one here")
            return source.model, await gather_examples(source, self.data, cache, self.progress)

        return asyncio.run(gather())

    def plan(self, folds: int | None) -> dict[Path, set[str]]:
        """Each file to write, with the tasks that it must not see."""
        if folds:
            held_out = enumerate(folds_of(self.tasks, folds))
            return {self.out / f"fold-{number}.safetensors": tasks for number, tasks in held_out}
        if self.out.suffix != ".safetensors":
            raise InputError(f"--out must end in .safetensors, and {self.out} does not")
        return {self.out: set()}

    def fit(self, card: Card, examples: Sequence[Example], path: Path, epochs: int) -> Card:
        """Train the light probe that the card describes."""
        training, validation = self._split(examples)
        trainer = Trainer(training, validation, epochs, self.progress, pick_device("auto"))
        if card.kind == "head":
            module, score = trainer.head(card.grid)
        else:
            module, score = (trainer.mlp if card.kind == "mlp" else trainer.sequence)(card.steps)
        card = _measured(card, training, validation, list(map(score, validation)))
        return save_probe(path, card, module.state_dict())

    def finetune(self, model: str, grid: Grid, **settings: Any) -> Card:
        """Write a whole model, with a head file that says where its grid is."""
        tokenizer = _tokenizer(model)
        samples = []
        for each in self.data:
            ids = each.prompt if isinstance(each.prompt, list) else render(tokenizer, each.prompt)
            samples += [Sample(each.task, ids, *reply) for reply in each.replies]
        with fetching(model):
            config = AutoConfig.from_pretrained(model)
        check_ids(config, [sample.prompt + sample.ids for sample in samples])
        training, validation = self._split(samples)
        load = partial(_load, model, torch.float32)
        tuner = Finetuner(load, len(tokenizer), progress=self.progress, **settings)
        module, scores, drift = tuner.train(grid, training, validation)
        if not math.isfinite(drift):
            raise InputError("training diverged, so nothing was written; lower --rate")
        module.save_pretrained(self.out)
        tokenizer.save_pretrained(self.out)
        name = str(self.out.resolve())
        card = Card(kind="reserved", model=name, grid=grid, first_id=len(tokenizer))
        card = _measured(card, training, validation, scores, kl=round(drift, 4))
        return save_probe(self.out / HEAD_FILE, card, {})

    def _split(self, labelled: Sequence[Labelled]) -> tuple[list[Labelled], list[Labelled]]:
        torch.manual_seed(self.seed)
        held = validation_tasks((each.task for each in labelled), self.seed)
        training = [each for each in labelled if each.task not in held]
        return training, [each for each in labelled if each.task in held]


def _measured(
    card: Card,
    training: Sequence[Labelled],
    validation: Sequence[Labelled],
    scores: Sequence[float],
    **more: float,
) -> Card:
    figures = measure(scores, [e.correct for e in validation], [e.task for e in validation])
    tasks = tuple(sorted({each.task for each in [*training, *validation]}))
    return card.model_copy(update={"tasks": tasks, "metrics": figures | more})


def steps_for(model: str, every: int) -> Steps:
    """With `every` at 0, a step ends with any token that holds a blank line, as in the papers."""
    if every:
        return Steps(every=every)
    tokenizer = _tokenizer(model)
    pieces = tokenizer.batch_decode([[id] for id in range(len(tokenizer))])
    if not (ids := frozenset(id for id, piece in enumerate(pieces) if "\n\n" in piece)):
        raise InputError(f"no token of {model} holds a blank line; pass --every 32")
    return Steps(after=ids)


def convert(source: Path, out: Path, model: str, every: int, first_id: int) -> Card:
    """A published scorer, or the folder of a model that ZIP-RC's authors' code trained."""
    if out.exists():
        raise InputError(f"{out} exists; remove it, or choose another --out")
    if not source.is_dir():
        weights, fields = read_published(source)
        card = Card(model=model, steps=steps_for(model, every), path=source, **fields)
        return save_probe(out, card, build(card, weights).state_dict())
    card = Card(
        kind="reserved", model=model, grid=Grid(length_edges=PAPER_EDGES), first_id=first_id
    )
    with fetching(str(source)):
        rows = AutoConfig.from_pretrained(source).get_text_config().vocab_size
    if not len(_tokenizer(str(source))) <= first_id <= rows - card.grid.cells:
        raise InputError(
            f"the {card.grid.cells} ids from {first_id} are not spare rows of {source}; "
            "give the --first-id that it was trained with"
        )
    return save_probe(out, card, {})


def _tokenizer(model: str) -> Any:
    with fetching(model):
        return AutoTokenizer.from_pretrained(model, trust_remote_code=False)


def _load(model: str, dtype: torch.dtype | None = None) -> Any:
    device = pick_device("auto")
    chosen = dtype or (torch.float32 if device.type == "cpu" else "auto")
    with fetching(model):
        module: Any = AutoModelForCausalLM.from_pretrained(
            model, dtype=chosen, trust_remote_code=False
        )
    return module.to(device).eval()
