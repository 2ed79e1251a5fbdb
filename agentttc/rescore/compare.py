"""Replays logged pools through the real search, under other settings and with no model."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, StrictBool, ValidationError

from agentttc.config import TTCConfig, explained, merge, preset_names
from agentttc.errors import ConfigError, InputError
from agentttc.evidence.score import finalists_of
from agentttc.evidence.settings import EvidenceSettings, as_stored
from agentttc.log.records import PoolRecord, StepRecord
from agentttc.pool import Candidate, Pool
from agentttc.rescore.engine import (
    BOUNDARY,
    NO_ACTION,
    NO_FORK,
    NO_THOUGHT,
    NotInLogError,
    RecordedEngine,
)
from agentttc.rescore.findings import rank_as_logged
from agentttc.rescore.outcome import config_of
from agentttc.rescore.stand_ins import LoggedScores
from agentttc.settings import is_import_path, named
from agentttc.step.replicas import Replica
from agentttc.step.search import Search, append
from agentttc.stopping import STRAGGLER
from agentttc.strategies import STRATEGIES, Strategy
from agentttc.strategies.gambit import ByStepScores
from agentttc.strategies.ziprc import ByExpectedReward

# The verdicts of the trigger, the filter and the static checks are read from the log.
REPLAYABLE = ("n", "strategy", "scope", "limits", "evidence")
_WHOLE_POOLS = "record whole pools, with `strategy: {name: consilience, think_first: false}`"
_FIXES = {
    NO_ACTION: _WHOLE_POOLS,
    NO_THOUGHT: _WHOLE_POOLS,
    NO_FORK: "a larger n, or a new fork, needs a live model",
}

Labels = Mapping[tuple[str, int], bool]


@dataclass(frozen=True)
class ReplayedPick:
    winner: int
    decoded: int


@dataclass
class RescoreResult:
    """What one set of changes does to a log's pools."""

    name: str
    changes: dict[str, Any]
    pools: int = 0
    replayed: int = 0
    winner_changed: int = 0
    # Another candidate may spell the same action.
    action_changed: int = 0
    tokens_logged: int = 0
    tokens_replayed: int = 0
    # Replayed pools with a label for the draft and both winners, and how many of those are right.
    labelled: int = 0
    correct: dict[str, int] = field(default_factory=lambda: {"draft": 0, "logged": 0, "new": 0})
    lacks: Counter[str] = field(default_factory=Counter)
    # By record id, where it is not the logged one.
    new_winners: dict[str, int] = field(default_factory=dict)

    def add(
        self, record: StepRecord, pool: PoolRecord, choice: ReplayedPick, labels: Labels
    ) -> None:
        old, new = pool.candidates[pool.winner or 0], pool.candidates[choice.winner]
        self.replayed += 1
        self.winner_changed += new is not old
        self.action_changed += new.actions != old.actions
        self.tokens_logged += record.tokens.decoded
        self.tokens_replayed += choice.decoded
        if new is not old:
            self.new_winners[record.id] = new.index
        picks = {"draft": 0, "logged": old.index, "new": new.index}
        if all((record.id, index) in labels for index in picks.values()):
            self.labelled += 1
            for pick, index in picks.items():
                self.correct[pick] += labels[record.id, index]


async def rescore(
    records: Iterable[StepRecord],
    variants: Mapping[str, dict[str, Any]],
    labels: Labels,
    afresh: bool = False,
) -> list[RescoreResult]:
    """Each variant is a name, and settings to put over the logged ones, or `afresh` over none."""
    comparisons = [RescoreResult(name, changes) for name, changes in variants.items()]
    for record in records:
        if not (record.outcome == "selected" and (pool := record.pool)):
            continue
        for comparison in comparisons:
            comparison.pools += 1
            try:
                pick = await replay(pool, comparison.changes, afresh)
                comparison.add(record, pool, pick, labels)
            except NotInLogError as lack:
                comparison.lacks[str(lack)] += 1
    return comparisons


async def replay(logged: PoolRecord, changes: dict[str, Any], afresh: bool = False) -> ReplayedPick:
    config = (_fitted_to if afresh else _config_for)(logged, changes)
    engine = RecordedEngine(logged)
    if lack := _signals_lacking(config.strategy, logged.settings["strategy"], engine):
        raise NotInLogError(lack)
    first = Candidate(0, message=logged.candidates[0].message)
    append(first, engine.first_tokens(), BOUNDARY)
    await engine.check(first)
    finalists = config.evidence.finalists if _compares(config, logged) else 1
    pool = Pool.around(first, config.n, config.scope, logged.seed, finalists)
    for candidate, record in zip(pool.candidates, logged.candidates, strict=False):
        if record.note == STRAGGLER:
            candidate.state = "dropped"
    search = Search(pool, BOUNDARY, config, engine.check)
    search.end_draft(first, 0)

    # With no queue for slots: a candidate that waits for what the log lacks would hold one.
    running = asyncio.create_task(search.run(Replica(engine, asyncio.Semaphore(2**31)), {}))
    engine.lack.add_done_callback(lambda _: running.cancel())
    try:
        await running
    except asyncio.CancelledError:
        if not engine.lack.done():
            raise
        lack = engine.lack.result()
        fix = f"limits.{logged.cut} ended those searches" if logged.cut else _FIXES[lack]
        raise NotInLogError(f"{lack}; {fix}") from None
    strategy = config.strategy
    ranked = strategy.rank(pool)
    if compared := finalists_of(pool, ranked):
        ranked = rank_as_logged(compared, logged, config.evidence, strategy.is_informative(pool))
    return ReplayedPick(ranked[0].index if ranked else 0, sum(c.decoded for c in pool.candidates))


def _compares(config: TTCConfig, logged: PoolRecord) -> bool:
    """Whether any evidence is on, given that `auto` could run only what the log shows."""
    had_sandbox = any(report.kind == "dry_run" for report in logged.evidence)
    return bool(config.evidence.kinds(had_sandbox))


def _config_for(logged: PoolRecord, changes: dict[str, Any]) -> TTCConfig:
    settings = {key: logged.settings[key] for key in REPLAYABLE if key in logged.settings}
    was = settings["strategy"]
    # How the log was recorded is not part of what is compared.
    settings["strategy"] = {key: value for key, value in was.items() if key != "think_first"}
    settings["evidence"] = _without_imports(as_stored(settings.get("evidence")))
    if logged.stopped:  # Only these were sampled.
        settings["n"] = len(logged.candidates)
    settings = merge(settings, changes)
    strategy = {"top_k": was["top_k"]} | named(settings["strategy"])
    if is_import_path(strategy["name"]) and "name" not in named(changes.get("strategy", {})):
        if "strategy" in changes:
            raise ConfigError("name the strategy with --strategy; a log's is never imported")
        settings["strategy"] = LoggedScores.of(logged)
    else:
        settings["strategy"] = strategy
    with explained(TTCConfig, "rescore"):
        return TTCConfig(**settings, log=None)


def _fitted_to(logged: PoolRecord, section: dict[str, Any]) -> TTCConfig:
    """A whole section, which takes from the log only what it leaves open."""
    config = config_of(section)
    strategy, n = config.strategy, config.n
    if "top_k" not in strategy.model_fields_set:
        strategy = strategy.model_copy(update={"top_k": logged.settings["strategy"]["top_k"]})
    if "n" not in config.model_fields_set:
        n = logged.settings["n"]
    if logged.stopped and config.waves:
        n = min(n, len(logged.candidates))
    return config.model_copy(update={"strategy": strategy, "n": n})


def _without_imports(evidence: dict[str, Any]) -> dict[str, Any]:
    """Other packages' kinds are left out, and so are their weights. Their terms are logged."""
    ours = {key: value for key, value in evidence.items() if not is_import_path(key)}
    known = EvidenceSettings().weights
    weights = {term: w for term, w in ours.get("weights", {}).items() if term in known}
    return ours | {"weights": weights, "model": None}


def _signals_lacking(strategy: Strategy, was: dict[str, Any], engine: RecordedEngine) -> str | None:
    live = f"{strategy.name} needs a live model"
    if isinstance(strategy, ByExpectedReward):
        return f"the head's whole predictions, which no log holds; {live}"
    if isinstance(strategy, ByStepScores) and str(strategy.scorer) != was.get("scorer"):
        if was.get("scorer"):
            return f"that scorer's step scores; add --set strategy.scorer={was['scorer']}"
        return f"step scores; {live}"
    if not strategy.reads_signals:
        return None
    if missing := strategy.needs.signals - engine.capabilities.signals:
        return f"the signal {min(missing)}; {live}"
    if (k := strategy.top_k) != was["top_k"]:
        return (
            f"confidence over the top {k}; it has the top {was['top_k']}, so record with top_k: {k}"
        )
    return None


def changes_from(
    strategy: str | None, assignments: Sequence[str], allowed: Sequence[str] = REPLAYABLE
) -> dict[str, Any]:
    """From a strategy's name, and lines such as `strategy.alpha=2`."""
    changes: dict[str, Any] = {"strategy": named(strategy)} if strategy else {}
    for assignment in assignments:
        path, equals, text = assignment.partition("=")
        keys = path.strip().split(".")
        if not equals or keys[0] not in allowed:
            raise ConfigError(
                f"--set takes KEY=VALUE, such as strategy.alpha=2, and a replay can change only "
                f"{', '.join(allowed)}; not {assignment!r}"
            )
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError:
            raise ConfigError(f"--set {path}: its value is not valid YAML") from None
        for key in reversed(keys):
            value = {key: value}
        changes = merge(changes, value)
    if not isinstance(section := named(changes.get("strategy", {})), dict):
        raise ConfigError("--set strategy: give a name, or settings such as strategy.alpha=2")
    if "name" in section:
        _check_strategy(section["name"])
    return changes


def _check_strategy(name: Any) -> None:
    try:
        STRATEGIES.find(name)
    except ValueError as error:
        preset = f"{name} is a preset, not a strategy, so give it with --preset: " * (
            name in preset_names()
        )
        raise ConfigError(f"{preset}{error}") from None


class _Label(BaseModel):
    record: str
    candidate: int
    correct: StrictBool


def read_labels(path: Path) -> Labels:
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    labels: dict[tuple[str, int], bool] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            label = _Label.model_validate_json(line)
        except ValidationError:
            shape = '{"record": "ID", "candidate": 3, "correct": true}'
            raise InputError(f"{path}, line {number} is not a label such as {shape}") from None
        if labels.setdefault((label.record, label.candidate), label.correct) != label.correct:
            raise InputError(f"{path}, line {number} contradicts an earlier label; remove one")
    return labels
