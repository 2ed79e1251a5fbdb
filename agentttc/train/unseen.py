"""Keeps a trained probe away from the tasks that it was trained on, when results are scored."""

from collections.abc import Iterable

from agentttc.config import TTCConfig
from agentttc.errors import ConfigError
from agentttc.probes.card import Card, read_card
from agentttc.strategies.trained import Trained
from agentttc.train.splits import repository_of


def cards_of(config: TTCConfig) -> list[Card]:
    """Those of the strategy's file, or of each file in its folder of folds."""
    return _cards(config.strategy) if isinstance(config.strategy, Trained) else []


def _cards(strategy: Trained) -> list[Card]:
    if not (strategy.path and strategy.path.is_dir()):
        return [strategy.card]
    if not (paths := sorted(strategy.path.glob("*.safetensors"))):
        raise ConfigError(f"{strategy.path} is empty; fill it with `{strategy.command} --folds 4`")
    return list(map(read_card, paths))


def configs_by_task(config: TTCConfig, tasks: Iterable[str]) -> dict[str, TTCConfig]:
    if not isinstance(config.strategy, Trained):
        return dict.fromkeys(tasks, config)
    strategies = strategies_by_task(config.strategy, tasks).items()
    return {task: config.model_copy(update={"strategy": each}) for task, each in strategies}


def strategies_by_task(strategy: Trained, tasks: Iterable[str]) -> dict[str, Trained]:
    """Each task gets the first file that has not seen it; if it can, one new to its repository."""
    cards = _cards(strategy)
    folds = {card: strategy.with_path(card.path) for card in cards}
    repositories = {card: set(map(repository_of, card.tasks)) for card in cards}
    chosen, seen = {}, []
    for task in dict.fromkeys(tasks):
        if fair := [card for card in cards if task not in card.tasks]:
            chosen[task] = folds[min(fair, key=lambda c: repository_of(task) in repositories[c])]
        else:
            seen.append(task)
    if seen:
        raise ConfigError(
            f"{strategy.path} was trained on {len(seen)} of these tasks, such as {seen[0]}, so "
            f"its results on them would mean nothing; run other tasks, or train with "
            f"`{strategy.command} --folds 4` and set {strategy.setting} to that folder"
        )
    return chosen
