"""One step of a pilot. It runs on any worker, which is given no hidden test and no label."""

import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple, cast

from minisweagent.exceptions import FormatError

from agentttc.actions import History, Message
from agentttc.adapters.mini import TTCModel
from agentttc.config import TTCConfig
from agentttc.errors import ContextWindowExceededError, EngineError
from agentttc.harness.containers.disk import require_healthy_docker
from agentttc.harness.environment import SandboxEnvironment
from agentttc.harness.pilot.history import is_edit, replay
from agentttc.harness.pilot.records import PilotStep, TriedEffect
from agentttc.harness.pilot.resumed import ResumedAgent
from agentttc.harness.pilot.snapshot import Snapshot
from agentttc.harness.run.changes import current_patch
from agentttc.harness.run.servers import describe_server
from agentttc.harness.run.setup import Setup
from agentttc.harness.run.testbed import Assignment, open_workspace
from agentttc.labelled.records import LabelledPool
from agentttc.log.reader import with_requests
from agentttc.log.records import CandidateRecord
from agentttc.log.writer import MemoryLog
from agentttc.secrets import keep_secret, secrets_in

# Where the baseline edited, a new draft may look around instead, and then gets no siblings.
_DRAFTS = 6


@dataclass(frozen=True)
class StepOrder:
    step: PilotStep
    task: Assignment
    # The episode up to the edit.
    messages: list[Message]
    setup: Setup
    ttc: TTCConfig
    rollouts: int
    url: str
    owner: str
    mirror: str


class SampledStep(NamedTuple):
    step: PilotStep
    # Its edits have no labels yet.
    pool: LabelledPool | None = None


def sample_step(order: StepOrder) -> SampledStep:
    keep_secret(secrets_in([order.setup.environment, order.setup.model, order.setup.urls]))
    try:
        with open_workspace(order.setup, order.task, order.owner, order.mirror) as (environment, _):
            return _Sampling(order).finish(cast(SandboxEnvironment, environment))
    except EngineError:
        describe_server(order.setup, order.url)  # A server that is down stops the pilot.
        raise
    finally:
        require_healthy_docker()


class _Sampling:
    def __init__(self, order: StepOrder) -> None:
        self._order, self._salt = order, uuid.uuid4().hex
        self._models: list[TTCModel] = []
        self._log = MemoryLog()
        self._step = order.step.model_copy()

    def finish(self, environment: SandboxEnvironment) -> SampledStep:
        step, pool = self._step, None
        try:
            if difference := replay(self._order.messages, environment):
                step.skipped = f"its history does not replay: {difference}"
            elif edits := self._sample(environment):
                pool = self._pool_of(edits)
                with closing(Snapshot(environment, self._order.task)) as snapshot:
                    step.effects = [self._tried(equals, snapshot) for equals in _by_effect(edits)]
            else:
                step.skipped = f"none of {_DRAFTS} new drafts was an edit"
        except ContextWindowExceededError:
            step.skipped = "its prompt is too long for this server"
        step.decoded_tokens = sum(model.totals.decoded_tokens for model in self._models)
        return SampledStep(step, pool)

    def _sample(self, environment: SandboxEnvironment) -> list[CandidateRecord]:
        """The edits of the first step that fans out."""
        for _ in range(_DRAFTS):
            model = self._new_model(self._order.ttc)
            model.sandbox, model.selector.log = environment.sandbox, self._log
            with suppress(FormatError):
                model.query(self._order.messages)
            record = model.last_record
            assert record
            if record.outcome == "fallback":
                raise EngineError(f"the search failed: {record.error}")
            history = History(self._order.messages, model.action_format)
            candidates = record.pool.candidates if record.pool else []
            if edits := [c for c in candidates if c.message and is_edit(c.message, history)]:
                self._step.pool_tokens = record.tokens.decoded
                self._step.span = record.time, record.time + record.seconds.total
                return edits
        return []

    def _pool_of(self, edits: Sequence[CandidateRecord]) -> LabelledPool:
        *_, (record, request) = with_requests(self._log.records())  # These hold no secret.
        assert record.pool and request
        task, indices = self._order.task, [edit.index for edit in edits]
        # Siblings of a greedy draft are sampled otherwise, so none could have been the draft.
        drafts = [0] if request.get("temperature") == 0 and 0 in indices else indices
        candidates = record.pool.candidates
        return LabelledPool(
            id=record.id,
            task=task.instance_id,
            repo=task.repo,
            model=record.model,
            request=request,
            action_regex=getattr(self._models[-1].config, "action_regex", None),
            labels=[None if c.index in indices or not c.message else 0 for c in candidates],
            edits=drafts,
            tokens=record.tokens,
            pool=record.pool,
        )

    def _tried(self, equals: Sequence[CandidateRecord], snapshot: Snapshot) -> TriedEffect:
        order, patches = self._order, []
        for rollout in range(order.rollouts or 1):
            reply = equals[rollout % len(equals)]
            model = self._new_model(order.ttc.model_copy(update={"n": 1}))
            with snapshot.restored() as environment:
                agent = ResumedAgent(order.messages, reply, model, environment, order.setup.agent)
                if order.rollouts:
                    patch = agent.submission(order.task.problem_statement)
                else:
                    agent.act()
                if not order.rollouts or order.task.kind == "plain":
                    patch = current_patch(environment, order.task)
                patches.append(patch)
        return TriedEffect(candidates=[each.index for each in equals], patches=patches)

    def _new_model(self, ttc: TTCConfig) -> TTCModel:
        order = self._order
        model = order.setup.new_model(ttc, order.url, len(self._models), cache_salt=self._salt)
        model.episode = self._salt
        self._models.append(model)
        return model


def _by_effect(edits: Sequence[CandidateRecord]) -> list[list[CandidateRecord]]:
    """Edits share a label if they are equal, or if dry runs left the same code behind."""
    groups: dict[str, list[CandidateRecord]] = {}
    for edit in edits:
        effect = edit.evidence.effect if edit.evidence else None
        key = effect.id if effect and effect.observed else repr(edit.actions)
        groups.setdefault(key, []).append(edit)
    return list(groups.values())
