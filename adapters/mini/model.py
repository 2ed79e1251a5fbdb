"""Drop-in model classes for mini-swe-agent. They never import LiteLLM."""

import time
import uuid
from types import SimpleNamespace
from typing import Any, ClassVar

from minisweagent.exceptions import FormatError
from minisweagent.models import GLOBAL_MODEL_STATS
from minisweagent.models.utils import actions_text, actions_toolcall
from minisweagent.models.utils.openai_multimodal import expand_multimodal_content

from agentttc.actions import ActionFormat, Message, TextBlock, ToolCalls, text_of
from agentttc.actions.reasoning import reasoning_fields
from agentttc.adapters.mini.config import TTCModelConfig, TTCTextModelConfig
from agentttc.adapters.mini.workspace import in_local_folder, results_in, take_sandbox
from agentttc.config import TTCConfig, explained
from agentttc.evidence.sandbox import Sandbox, Workspace
from agentttc.log.records import StepRecord
from agentttc.log.totals import Totals
from agentttc.runtime import run_sync
from agentttc.secrets import redact
from agentttc.step.search import Observer
from agentttc.step.selector import Selector


class TTCModel:
    """For actions as tool calls, in place of mini's `LitellmModel`."""

    config_class: ClassVar[type[TTCModelConfig]] = TTCModelConfig
    tools: ClassVar[list[dict[str, Any]]] = [actions_toolcall.BASH_TOOL]

    def __init__(self, **kwargs: Any) -> None:
        with explained(self.config_class, "model"):
            self.config = config = self.config_class(**kwargs)
        # Names this run's steps in the log. mini gives no instance id, but a runner may set one.
        self.episode = uuid.uuid4().hex
        self.totals = Totals()
        self.last_record: StepRecord | None = None
        # Called on the background thread whenever a pool changes.
        self.observer: Observer | None = None
        # Where evidence tries edits. A SandboxEnvironment hands it over when the agent starts.
        self.sandbox: Sandbox | None = None
        self._prices = config.token_prices
        self.selector = self._selector_with(config.effective_ttc)

    def _selector_with(self, ttc: TTCConfig) -> Selector:
        config = self.config
        key, headers = config.server_key, config.headers
        return Selector(config.model_name, config.server_url, ttc, api_key=key, headers=headers)

    @property
    def action_format(self) -> ActionFormat:
        return ToolCalls(self.tools, required=True)

    def query(self, messages: list[Message], **kwargs: Any) -> Message:
        request = self.config.request_fields(kwargs) | {"messages": list(map(_sendable, messages))}
        if self.tools:
            request["tools"] = self.tools
        step = run_sync(
            self.selector.step(
                request,
                self.action_format,
                episode=self.episode,
                workspace=Workspace(self.sandbox, lambda: results_in(messages)),
                observer=self.observer,
            )
        )
        record = self.last_record = step.record
        self.totals.add(record)
        # Only the reply is charged. Otherwise a cost limit would end a fan-out's run sooner.
        cost = record.tokens.prompt * self._prices[0] + record.tokens.reply * self._prices[1]
        GLOBAL_MODEL_STATS.add(cost)
        summary = {"record": record.id, "outcome": record.outcome}
        extra = {"response": step.response, "cost": cost, "ttc": summary}
        choice = step.response["choices"][0]
        try:
            actions = self.parse_actions(choice["message"], choice["finish_reason"])
        except FormatError as error:
            error.messages[0]["extra"].update(extra)
            raise
        reply: Message = choice["message"]
        return reply | {"extra": {"actions": actions, **extra, "timestamp": time.time()}}

    def parse_actions(self, reply: Message, finish_reason: str) -> list[dict[str, Any]]:
        calls = []
        for call in reply.get("tool_calls") or ():
            function = SimpleNamespace(**call["function"])
            # mini lets a command through that is not a string, and then fails to run it.
            if _has_other_command(call):
                function.arguments = "{}"
            calls.append(SimpleNamespace(id=call["id"], function=function))
        actions: list[dict[str, Any]] = actions_toolcall.parse_toolcall_actions(
            calls,
            format_error_template=self.config.format_error_template,
            template_kwargs={"finish_reason": finish_reason},
        )
        return actions

    def format_message(self, **kwargs: Any) -> Message:
        message: Message = expand_multimodal_content(kwargs, pattern=self.config.multimodal_regex)
        return message

    def format_observation_messages(
        self,
        message: Message,
        outputs: list[dict[str, Any]],
        template_vars: dict[str, Any] | None = None,
    ) -> list[Message]:
        return actions_toolcall.format_toolcall_observation_messages(
            actions=message.get("extra", {}).get("actions", []),
            outputs=outputs,
            observation_template=self.config.observation_template,
            template_vars=template_vars,
            multimodal_regex=self.config.multimodal_regex,
        )

    def get_template_vars(self, **kwargs: Any) -> dict[str, Any]:
        self.sandbox = take_sandbox() or self.sandbox
        if not self.sandbox:
            self._follow_local_environment()
        return self._settings()

    def _follow_local_environment(self) -> None:
        if (ttc := in_local_folder(self.selector.config, self)) is not self.selector.config:
            log, self.selector = self.selector.log, self._selector_with(ttc)
            self.selector.log = log

    def _settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = redact(self.config.model_dump(mode="json"))
        return settings

    def serialize(self) -> dict[str, Any]:
        model_type = f"{type(self).__module__}.{type(self).__name__}"
        config = {"model": self._settings(), "model_type": model_type}
        totals = {"episode": self.episode, **self.totals.model_dump()}
        return {"info": {"config": config, "ttc": totals}}


class TTCTextModel(TTCModel):
    """For actions as fenced blocks, in place of mini's `LitellmTextbasedModel`."""

    config: TTCTextModelConfig
    config_class = TTCTextModelConfig
    tools: ClassVar[list[dict[str, Any]]] = []

    @property
    def action_format(self) -> ActionFormat:
        return TextBlock(self.config.action_regex, required=True)

    def parse_actions(self, reply: Message, finish_reason: str) -> list[dict[str, Any]]:
        return actions_text.parse_regex_actions(
            text_of(reply),
            action_regex=self.config.action_regex,
            format_error_template=self.config.format_error_template,
            template_kwargs={"finish_reason": finish_reason},
        )

    def format_observation_messages(
        self,
        message: Message,
        outputs: list[dict[str, Any]],
        template_vars: dict[str, Any] | None = None,
    ) -> list[Message]:
        return actions_text.format_observation_messages(
            outputs,
            observation_template=self.config.observation_template,
            template_vars=template_vars,
            multimodal_regex=self.config.multimodal_regex,
        )


def _sendable(message: Message) -> Message:
    sendable = {key: value for key, value in message.items() if key != "extra"}
    return sendable | reasoning_fields(message)


def _has_other_command(call: dict[str, Any]) -> bool:
    actions = ToolCalls(()).parse_partial({"tool_calls": [call]})
    return any(not isinstance(action.arguments.get("command", ""), str) for action in actions)
