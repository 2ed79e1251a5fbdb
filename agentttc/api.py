"""For your own agent loop: messages and tools in, the chosen reply and its record out."""

import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentttc.actions import ActionFormat, Message, ToolCalls
from agentttc.actions.styles import TextActions
from agentttc.config import TTCConfig, explained, load_config
from agentttc.errors import InputError
from agentttc.evidence.sandbox import Workspace
from agentttc.runtime import run_sync
from agentttc.step.request import check_request, reason_not_to_select
from agentttc.step.selector import Selector, Step


@dataclass(frozen=True)
class Reply(Step):
    @property
    def message(self) -> Message:
        """The assistant message, ready to be appended to the history."""
        message: Message = self.response["choices"][0]["message"]
        return message


class Client:
    """One conversation with a model. Cheap to build: connections belong to the process."""

    def __init__(
        self,
        model: str,
        base_url: str | Sequence[str] | None = None,
        config: TTCConfig | Mapping[str, Any] | str | Path | None = None,
        *,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        actions: ActionFormat | None = None,
        workspace: Workspace | None = None,
    ) -> None:
        """`config` is settings, a preset's name or a YAML file.

        `actions` reads the replies. By default they are tool calls, or with no tools, text blocks.
        `workspace` lets evidence try edits out.
        """
        if isinstance(config, str | Path):
            config = load_config(config)
        elif not isinstance(config, TTCConfig):
            with explained(TTCConfig, "config"):
                config = TTCConfig(**(config or {}))
        self.episode = uuid.uuid4().hex
        self._actions, self._workspace = actions, workspace
        key = api_key or os.getenv("VLLM_API_KEY")
        self._selector = Selector(model, base_url, config, api_key=key, headers=headers)

    async def achat(
        self,
        messages: Sequence[Message],
        tools: Sequence[Mapping[str, Any]] | None = None,
        *,
        episode: str | None = None,
        **fields: Any,
    ) -> Reply:
        """One step. `fields`, such as temperature, go to the server. Cancelling it aborts it."""
        request = fields | {"messages": list(messages)} | ({"tools": list(tools)} if tools else {})
        check_request(request | {"model": self._selector.model})
        config = self._selector.config
        if reason := "stream" if fields.get("stream") else reason_not_to_select(request, config):
            raise InputError(f"a step returns one chosen reply, so it cannot take {reason}")
        format = self._actions or (ToolCalls(tools) if tools else TextActions())
        step = await self._selector.step(
            request,
            format,
            episode=episode or self.episode,
            workspace=self._workspace,
            unstreamed=True,
        )
        return Reply(step.response, step.record)

    def chat(
        self,
        messages: Sequence[Message],
        tools: Sequence[Mapping[str, Any]] | None = None,
        *,
        episode: str | None = None,
        **fields: Any,
    ) -> Reply:
        """`achat`, waited for. Safe from any thread, and in a notebook."""
        return run_sync(self.achat(messages, tools, episode=episode, **fields))
