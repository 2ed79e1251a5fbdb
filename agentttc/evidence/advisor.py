"""Asks a model about the step, on the step's cached prompt. No answer enters the history."""

import random
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from agentttc.actions import Message
from agentttc.engines.base import ChatRequest, Draft, Engine, Readout
from agentttc.errors import CapabilityError

# Gives an engine, once it has room for one more request.
Seat = Callable[[], AbstractAsyncContextManager[Engine]]

# These would force the answer into the form of the agent's next action.
_CONSTRAINTS = ("tool_choice", "response_format", "structured_outputs", "max_completion_tokens")


class Advisor:
    def __init__(self, seat: Seat | None, request: ChatRequest) -> None:
        # By the kind of evidence that asked.
        self.decoded = Counter[str]()
        self._seat, self._request = seat, request

    async def ask(self, question: str, max_tokens: int, sample: int = 0, kind: str = "") -> Message:
        """Ordinary chat, which every template and format can answer."""
        if not self._seat:
            raise CapabilityError("there is no model to ask")
        request = {key: value for key, value in self._request.items() if key not in _CONSTRAINTS}
        request |= {"messages": _with(request["messages"], question), "max_tokens": max_tokens}
        if (seed := request.get("seed")) is not None:
            request["seed"] = random.Random(f"{seed}/advice/{sample}").getrandbits(31)
        so_far: list[Draft] = []

        def watch(draft: Draft) -> None:
            so_far[:] = [draft]

        try:
            async with self._seat() as engine:
                watch(await engine.draft(request, Readout(top_k=1), watch))
        finally:  # An answer that is given up has cost tokens too.
            self.decoded[kind] += sum(len(draft.tokens()) for draft in so_far)
        return so_far[0].message


def _with(messages: list[Message], question: str) -> list[Message]:
    """After a new user turn, templates drop earlier reasoning, and the cached prefix with it."""
    if not messages or (last := messages[-1])["role"] == "assistant":
        return [*messages, {"role": "user", "content": question}]
    content: Any = last.get("content") or ""
    added = f"\n\n{question}"
    longer = content + (added if isinstance(content, str) else [{"type": "text", "text": added}])
    return [*messages[:-1], last | {"content": longer}]
