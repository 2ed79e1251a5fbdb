"""The step flow. The model class, the proxy, the harness and the demo all call this."""

import logging
import os
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle
from typing import Any, cast

from agentttc.actions import ActionFormat, History
from agentttc.config import TTCConfig
from agentttc.engines.base import (
    STREAM_INTERVAL,
    ChatRequest,
    ChatResponse,
    Draft,
    Engine,
    Probing,
    Readout,
)
from agentttc.engines.server import Endpoint
from agentttc.errors import CapabilityError, ConfigError, describe
from agentttc.evidence.sandbox import Workspace
from agentttc.evidence.settings import AdvisorModel
from agentttc.log.records import StepRecord
from agentttc.log.writer import MemoryLog, SelectionLog, log_at
from agentttc.pool import Candidate
from agentttc.step.fanout import Fanout
from agentttc.step.fitting import config_for
from agentttc.step.preview import Preview
from agentttc.step.reading import read_draft
from agentttc.step.recorder import Recorder
from agentttc.step.replicas import Replica, connect, place
from agentttc.step.search import Observer
from agentttc.strategies import Strategy

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    # A chat completion that holds the chosen reply. Its usage is that reply's alone.
    response: ChatResponse
    record: StepRecord


class Selector:
    """Answers chat requests, sampling many replies where the answer is an edit. Cheap to build."""

    def __init__(
        self,
        model: str,
        base_url: str | Sequence[str] | None = None,
        config: TTCConfig | None = None,
        *,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.model = model
        self.config = config or TTCConfig()
        urls = [base_url] if isinstance(base_url, str) else base_url or []
        if not urls and self.config.engine != "local":
            raise ConfigError("set base_url (http://localhost:8000/v1, say), or ttc.engine: local")
        self._endpoints = [Endpoint(url, api_key, tuple((headers or {}).items())) for url in urls]
        self._advisor_endpoint = _advisor_endpoint(self.config.evidence.model)
        keyed = filter(None, [*self._endpoints, self._advisor_endpoint])
        self._secrets = [secret for endpoint in keyed for secret in endpoint.secrets]
        self._readout = self.config.strategy.readout  # Refuses a strategy that lacks its head.
        self._trigger = self.config.sandbox.rooted(self.config.trigger).for_model(model)
        path = self.config.log
        self.log: SelectionLog | MemoryLog | None = log_at(path) if path else None

    async def step(
        self,
        request: ChatRequest,
        format: ActionFormat,
        *,
        episode: str | None = None,
        workspace: Workspace | None = None,
        observer: Observer | None = None,
        preview: Preview | None = None,
        unstreamed: bool = False,
    ) -> Step:
        """Steps of one `episode` stay on one prefix cache, and are grouped in the log.

        With a `workspace`, evidence can try the edits out. A `preview` follows the draft. An
        `unstreamed` draft is the very reply that a caller who does not stream would have got.
        """
        episode = episode or uuid.uuid4().hex
        replica = await self.replica_for(episode)
        config = config_for(replica.engine, self.config)
        sent = _without_reserved_tokens(request, self._readout)
        sent = sent | {"stream": config.stream is not False}
        history = History(sent["messages"], format)
        workspace = config.sandbox.within(workspace or Workspace(), history, self._trigger)
        seat = partial(self._advisor_seat, replica, episode)
        fanout = Fanout(replica, sent, history, self._trigger, config, workspace, seat, observer)
        recorder = Recorder(episode, self.model, replica.engine.name, request, config)
        try:
            draft = await self._draft(replica.engine, sent, fanout, preview, unstreamed)
            recorder.drafted(draft)
            with recorder.keeping_the_draft():
                reading = read_draft(draft, history, self._trigger, config)
                recorder.actions, recorder.parsed, recorder.verdict = reading
                if recorder.verdict.critical and config.n > 1:
                    if preview and config.stream:  # Its last words need not wait for the search.
                        preview.watch(draft)
                    await fanout.finish(draft, reading.actions, recorder.draft_seconds)
        except BaseException as error:
            recorder.error = error
            raise
        finally:
            result = await fanout.close()
            record = self._write(recorder.record(result), request)
        return Step(_response(request, draft, result.winner if result else None), record)

    async def replica_for(self, episode: str) -> Replica:
        """Connects on first use, and refuses an engine that cannot serve the strategy."""
        replicas = await connect(self.model, self._endpoints, self.config)
        replica = await place(episode, replicas)
        _check_engine(replica.engine, self.config.strategy)
        if _can_probe(type(replica.engine)):
            await cast(Probing, replica.engine).prepare(self._readout)
        return replica

    async def _draft(
        self,
        engine: Engine,
        request: ChatRequest,
        fanout: Fanout,
        preview: Preview | None,
        unstreamed: bool,
    ) -> Draft:
        config = self.config
        starts_early = config.early_start and config.n > 1
        # A preview's chunks are single tokens, and each look parses the whole draft so far.
        looks = cycle([True] + [False] * (STREAM_INTERVAL - 1 if preview else 0))

        def watch(draft: Draft) -> None:
            if preview:
                preview.watch(draft)
            if starts_early and next(looks):
                fanout.watch(draft)

        if preview:
            request = {"stream_interval": 1} | request
        elif unstreamed and config.stream == "auto":
            request = request | {"stream": False}
        return await engine.draft(
            request, self._readout, watch if preview or starts_early else None
        )

    @asynccontextmanager
    async def _advisor_seat(self, replica: Replica, episode: str) -> AsyncIterator[Engine]:
        """The engine that writes checks and judges, once it has room for a request."""
        if other := self.config.evidence.model:
            endpoints = [self._advisor_endpoint] if self._advisor_endpoint else self._endpoints
            local = self.config.engine == "local" and not self._advisor_endpoint
            config = self.config.model_copy(update={"engine": "local" if local else "chat"})
            replica = await place(episode, await connect(other.name, endpoints, config))
        async with replica.slots:
            yield replica.engine

    def _write(self, record: StepRecord, request: ChatRequest) -> StepRecord:
        try:
            if self.log:
                self.log.append(record, request, self._secrets)
        except Exception as error:  # The reply is paid for, and a full disk should not lose it.
            logger.warning("%s", describe(error))
        return record


def _advisor_endpoint(model: AdvisorModel | None) -> Endpoint | None:
    if not (model and model.base_url):
        return None
    if (variable := model.api_key_variable) and not os.getenv(variable):
        raise ConfigError("the variable that ttc.evidence.model.api_key_variable names is not set")
    return Endpoint(model.base_url, os.getenv(variable) if variable else None)


@cache
def _can_probe(kind: type) -> bool:
    """To check an instance against a protocol takes as long as to judge its draft."""
    return issubclass(kind, Probing)


def _check_engine(engine: Engine, strategy: Strategy) -> None:
    has, needs = engine.capabilities, strategy.needs
    if needs.resume and not has.resume:
        raise CapabilityError(
            f"{strategy.name} pauses and forks candidates, which the {engine.name} engine cannot; "
            "start vLLM with --enable-scale-out"
        )
    if missing := needs.signals - has.signals:
        raise CapabilityError(
            f"{strategy.name} needs {', '.join(sorted(missing))}, which the {engine.name} engine "
            "does not report; use vLLM with --enable-scale-out, or choose another strategy"
        )


def _without_reserved_tokens(request: ChatRequest, readout: Readout) -> ChatRequest:
    """A bias keeps ZIP-RC's tokens from being sampled, and leaves their logprobs to be read."""
    if not (readout.probe and (ids := readout.probe.reserved_ids)):
        return request
    own = {str(id): bias for id, bias in (request.get("logit_bias") or {}).items()}
    return request | {"logit_bias": own | dict.fromkeys(map(str, ids), -100)}


def _response(request: ChatRequest, draft: Draft, winner: Candidate | None) -> ChatResponse:
    response = draft.response
    if winner and winner.index and winner.message:
        finish = winner.tokens.finish
        calls = winner.message.get("tool_calls") and finish == "stop"
        counts = response["usage"]
        prompt, completion = counts.get("prompt_tokens", 0), len(winner.tokens)
        choice: dict[str, Any] = {
            "message": winner.message,
            "finish_reason": "tool_calls" if calls else finish,
        }
        if request.get("return_token_ids"):
            choice["token_ids"] = winner.tokens.ids or None
        usage = {"prompt_tokens": prompt, "completion_tokens": completion}
        # The prompt's other counts, such as its cached tokens, hold for any candidate.
        usage |= {key: value for key, value in counts.items() if key.startswith("prompt")}
        response = response | {
            "choices": [{"index": 0} | choice | winner.tokens.choice_fields],
            "usage": usage | {"total_tokens": prompt + completion},
        }
    if request.get("include_reasoning") is False:
        choice = response["choices"][0]
        shown = {key: value for key, value in choice["message"].items() if "reasoning" not in key}
        response = response | {"choices": [choice | {"message": shown}]}
    return response
