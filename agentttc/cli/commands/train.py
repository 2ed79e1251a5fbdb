from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from agentttc.errors import InputError

if TYPE_CHECKING:
    from agentttc.probes.card import Card
    from agentttc.train.examples import Rollouts
    from agentttc.train.jobs import TrainingJob

command = typer.Typer(no_args_is_help=True, help="Train ZIP-RC heads and step scorers.")

Data = Annotated[list[Path], Argument(help="Pilots' folders, files of pools, or graded runs.")]
Out = Annotated[Path, Option(help="A .safetensors file; with --folds or --full, a folder.")]
Url = Annotated[str | None, Option(help="A vLLM server with the plugin, for the hidden states.")]
Model = Annotated[
    str | None, Option(help="One of the server's models; with no --url, one to load.")
]
ApiKey = Annotated[str | None, Option(envvar="VLLM_API_KEY")]
Cache = Annotated[Path | None, Option(help="A folder that keeps hidden states for the next run.")]
Folds = Annotated[int | None, Option(min=2, help="Write so many; each leaves out repositories.")]
Every = Annotated[int, Option(min=0, help="Tokens in a step; 0 ends a step at each blank line.")]
Seed = Annotated[int, Option(min=0, max=2**32)]

_LIGHT_EPOCHS, _FULL_EPOCHS = 20, 2


class Scorer(StrEnum):
    MLP = "mlp"
    SEQUENCE = "sequence"


@command.command("zip-rc")
def zip_rc(
    data: Data,
    out: Out,
    url: Url = None,
    model: Model = None,
    full: Annotated[bool, Option("--full", help="Fine-tune --model on reserved tokens.")] = False,
    length_edges: Annotated[str | None, Option(help="Default: 0,32,64,...,4096.")] = None,
    folds: Folds = None,
    epochs: Annotated[int | None, Option(min=1, help="Default: 20, or 2 with --full.")] = None,
    rate: Annotated[float, Option(min=0, help="With --full: the learning rate.")] = 5e-5,
    batch: Annotated[int, Option(min=1, help="With --full: replies in an update.")] = 16,
    kl_weight: Annotated[float, Option(min=0, help="With --full: keeps the policy.")] = 10.0,
    cache: Cache = None,
    seed: Seed = 0,
    api_key: ApiKey = None,
) -> None:
    """Train a head that predicts a reply's reward and remaining length."""
    from agentttc.config import explained
    from agentttc.probes.grid import Grid

    with explained(Grid, "--length-edges"):
        grid = Grid.model_validate(
            {"length_edges": length_edges.split(",")} if length_edges else {}
        )
    if full and (url or folds or not model):
        raise InputError("--full trains one model here; give --model, and no --url or --folds")
    with _job(data, out, seed, folds) as job:
        if full and model:
            settings = {"rate": rate, "batch": batch, "kl_weight": kl_weight}
            cards = [job.finetune(model, grid, epochs=epochs or _FULL_EPOCHS, **settings)]
        else:
            source = (url, api_key, model, cache)
            cards = _fit(job, source, epochs or _LIGHT_EPOCHS, kind="head", grid=grid)
    _report(cards)


@command.command()
def scorer(
    data: Data,
    out: Out,
    url: Url = None,
    model: Model = None,
    kind: Annotated[Scorer, Option(case_sensitive=False)] = Scorer.MLP,
    every: Every = 32,
    folds: Folds = None,
    epochs: Annotated[int, Option(min=1)] = _LIGHT_EPOCHS,
    cache: Cache = None,
    seed: Seed = 0,
    api_key: ApiKey = None,
) -> None:
    """Train a step scorer for gambit or step: STEP's MLP, or Gambit's SeqScorer."""
    with _job(data, out, seed, folds) as job:
        cards = _fit(job, (url, api_key, model, cache), epochs, every, kind=kind.value)
    _report(cards)


@command.command()
def convert(
    checkpoint: Annotated[Path, Argument(help="A STEP or Gambit .pt, or a ZIP-RC model folder.")],
    model: Annotated[str, Option(help="The model that it is for, as vLLM is given it.")],
    out: Annotated[Path, Option(help="A .safetensors file.")],
    every: Every = 0,
    first_id: Annotated[int, Option(min=0, help="ZIP-RC's first reserved id.")] = 151669,
) -> None:
    """Make a probe file from a checkpoint in the authors' layout."""
    from agentttc.train import jobs

    _report([jobs.convert(checkpoint, out, model, every, first_id)])


@contextmanager
def _job(data: list[Path], out: Path, seed: int, folds: int | None) -> Iterator["TrainingJob"]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    rollouts = [each for path in data for each in _read(path)]  # Before the slow imports.
    from agentttc.train.jobs import TrainingJob

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=Console(stderr=True))
    job = TrainingJob(rollouts, out, progress, seed, folds)
    with progress:
        yield job


def _read(path: Path) -> Iterator["Rollouts"]:
    from agentttc.labelled.reader import read_pools
    from agentttc.labelled.records import POOLS_FILE
    from agentttc.train.examples import read_episode, rollouts_of

    if not path.is_dir() or (path / POOLS_FILE).exists():
        yield from rollouts_of(read_pools(path))
        return
    from agentttc.harness.store.folder import RunFolder

    run = RunFolder(path)
    if not (plan := run.plan()):
        raise InputError(
            f"{path} has no {POOLS_FILE} and is not a run folder; give the --out of "
            "`agentttc pilot` or `agentttc run`"
        )
    repos = {task.instance_id: task.repo for task in run.tasks()}
    for arm in plan.arms:
        for episode in run.episodes(arm):
            log, task = run.log(arm, episode), episode.task
            if episode.verdict and not (episode.failure or episode.needs_grading) and log.exists():
                resolved = episode.verdict.status == "resolved"
                yield from read_episode(log, task, repos.get(task, ""), resolved)


def _fit(
    job: "TrainingJob",
    source: tuple[str | None, str | None, str | None, Path | None],
    epochs: int,
    every: int | None = None,
    **fields: Any,
) -> list["Card"]:
    from agentttc.engines.server import Endpoint
    from agentttc.probes.card import Card
    from agentttc.train.jobs import steps_for

    url, api_key, model, cache = source
    name, pools = job.capture(Endpoint(url, api_key) if url else None, model, cache)
    if every is not None:
        fields["steps"] = steps_for(name, every)
    return job.fit(Card(model=name, **fields), pools, epochs)


def _report(cards: Sequence["Card"]) -> None:
    from agentttc.train.metrics import verdict

    for card in cards:
        tasks = f", from {len(card.tasks)} tasks" * bool(card.tasks)
        typer.echo(f"wrote {card.path}, for {card.model}{tasks}")
    if cards[0].tasks:
        if figures := ", ".join(f"{name} {value:.3g}" for name, value in cards[0].metrics.items()):
            typer.echo(f"On unseen tasks: {figures}")
        typer.echo(verdict(cards[0].metrics))
