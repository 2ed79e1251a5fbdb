"""What `agentttc train` does, from labelled replies to a file with its card."""

import asyncio
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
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
from agentttc.train.features import InProcess, Served, Siblings, Source, check_ids, gather_examples
from agentttc.train.finetune import Finetuner, Sample
from agentttc.train.light import Fitted, Trainer
from agentttc.train.metrics import measure
from agentttc.train.splits import folds_of, repository_of, validation_tasks

HEAD_FILE = "head.safetensors"
_MEASURING_FOLDS = 4
# One to learn from, and one to validate on.
_FEWEST_TASKS = 2

OfPool = TypeVar("OfPool")


@dataclass(frozen=True)
class TrainingJob:
    data: Sequence[Rollouts]
    out: Path
    progress: Progress
    seed: int = 0
    # Write so many files, each of which leaves out some tasks, in place of one.
    folds: int | None = None

    def __post_init__(self) -> None:
        if len({reply.label for each in self.data for reply in each.replies}) < 2:
            raise InputError(
                "training needs both right and wrong replies, with their token ids; give the pools "
                "of a pilot on vLLM, or a graded run in which some steps fanned out"
            )
        if len(self.tasks) < _FEWEST_TASKS:
            raise InputError("training needs replies to two tasks or more, to validate on one")
        if self.folds and len(self._held_out) < self.folds:
            raise InputError(
                f"the data's repositories cannot fill {self.folds} folds; ask for no more folds "
                "than there are repositories, or add tasks"
            )
        if self.out.is_file() or (self.out.is_dir() and any(self.out.iterdir())):
            raise InputError(f"{self.out} exists; remove it, or choose another --out")

    @cached_property
    def tasks(self) -> dict[str, str]:
        """Each with its repository."""
        return {each.task: each.repo or repository_of(each.task) for each in self.data}

    def capture(
        self, endpoint: Endpoint | None, model: str | None, cache: Path | None
    ) -> tuple[str, list[Siblings]]:
        """The model's name, and each pool with its hidden states."""
        if not self.folds and self.out.suffix != ".safetensors":
            raise InputError(f"--out must end in .safetensors, and {self.out} does not")

        async def gather() -> tuple[str, list[Siblings]]:
            source = await open_source(endpoint, model)
            return source.model, await gather_examples(source, self.data, cache, self.progress)

        return asyncio.run(gather())

    def fit(self, card: Card, pools: Sequence[Siblings], epochs: int) -> list[Card]:
        """Train the light probe that the card describes. `pools` are those of `data`.

        Each task is scored by a fold that has neither learnt from it nor chosen its epoch by it.
        """
        folds = {self.out / f"fold-{n}.safetensors": each for n, each in enumerate(self._held_out)}
        files = folds if self.folds else {self.out: set()}
        trained, scored = {}, []
        for path, unseen in self.progress.track((folds | files).items(), description="probes"):
            seen = self.tasks.keys() - unseen
            module, scores = self._train(card, pools, seen, epochs)
            trained[path] = card.model_copy(update={"tasks": tuple(sorted(seen))}), module
            tested = self._among(unseen, list(zip(self.data, pools, strict=True)))
            scored += [(rollouts, scores(pool)) for rollouts, pool in tested]
        metrics = measure(scored, cross_validated=True)
        return [
            save_probe(path, each.model_copy(update={"metrics": metrics}), module.state_dict())
            for path, (each, module) in trained.items()
            if path in files
        ]

    def _train(self, card: Card, pools: Sequence[Siblings], tasks: set[str], epochs: int) -> Fitted:
        training, validation = (self._among(part, pools) for part in self._split(tasks))
        torch.manual_seed(self.seed)
        trainer = Trainer(training, validation, epochs, self.progress, pick_device("auto"))
        if card.kind == "head":
            return trainer.head(card.grid)
        return (trainer.mlp if card.kind == "mlp" else trainer.sequence)(card.steps)

    def finetune(self, model: str, grid: Grid, **settings: Any) -> Card:
        """Write a whole model, with a head file that says where its grid is."""
        tokenizer = _tokenizer(model)
        pools = []
        for each in self.data:
            ids = each.prompt if isinstance(each.prompt, list) else render(tokenizer, each.prompt)
            pools.append([Sample(ids, reply.ids, reply.label) for reply in each.replies])
        with fetching(model):
            config = AutoConfig.from_pretrained(model)
        check_ids(config, [sample.prompt + sample.ids for sample in chain(*pools)])
        _, held = parts = self._split(set(self.tasks))
        training, validation = (list(chain(*self._among(part, pools))) for part in parts)
        torch.manual_seed(self.seed)
        load = partial(_load, model, torch.float32)
        tuner = Finetuner(load, len(tokenizer), progress=self.progress, **settings)
        module, scores, drift = tuner.train(grid, training, validation)
        if not math.isfinite(drift):
            raise InputError("training diverged, so nothing was written; lower --rate")
        module.save_pretrained(self.out)
        tokenizer.save_pretrained(self.out)
        left = iter(scores)
        scored = [
            (each, [next(left) for _ in each.replies]) for each in self._among(held, self.data)
        ]
        card = Card(
            kind="reserved",
            model=str(self.out.resolve()),
            tasks=tuple(sorted(self.tasks)),
            metrics=measure(scored) | {"kl": round(drift, 4)},
            grid=grid,
            first_id=len(tokenizer),
        )
        return save_probe(self.out / HEAD_FILE, card, {})

    @property
    def _held_out(self) -> list[set[str]]:
        """The tasks that each fold leaves out, for the folds that keep enough to train on."""
        folds = folds_of(self.tasks, self.folds or _MEASURING_FOLDS, self.seed)
        return [fold for fold in folds if len(self.tasks) - len(fold) >= _FEWEST_TASKS]

    def _split(self, tasks: set[str]) -> tuple[set[str], set[str]]:
        """Into those for training and those for validation."""
        held = validation_tasks({task: self.tasks[task] for task in tasks}, self.seed)
        return tasks - held, held

    def _among(self, tasks: Collection[str], pools: Sequence[OfPool]) -> list[OfPool]:
        return [pool for each, pool in zip(self.data, pools, strict=True) if each.task in tasks]


async def open_source(endpoint: Endpoint | None, model: str | None) -> Source:
    """Where hidden states come from: a server, or else the model loaded here."""
    if endpoint:
        return await Served.at(endpoint, model)
    if not model:
        raise InputError("give --url for a vLLM server, or --model to load one here")
    return InProcess(model, _load(model), _tokenizer(model))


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
