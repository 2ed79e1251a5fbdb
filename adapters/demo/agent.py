"""mini's agent on the bundled bug. After each edit the tests run, and it hears how they went."""

from dataclasses import dataclass
from typing import Any

from minisweagent.agents.default import DefaultAgent
from minisweagent.exceptions import FormatError, InterruptAgentFlow

from agentttc.actions import Message
from agentttc.adapters.demo import task
from agentttc.adapters.demo.display import Display
from agentttc.adapters.demo.sandbox import DemoSandbox
from agentttc.adapters.mini import TTCTextModel
from agentttc.log.records import StepRecord

MAX_DRAFTS = 5  # For one edit.
MAX_EDITS = 2


@dataclass
class DemoResult:
    fanouts: int = 0
    # In each fan-out, the draft included.
    candidates: int = 0
    fixed: bool = False
    drafts: int = 0
    tokens: int = 0


class DemoAgent(DefaultAgent):
    def __init__(self, model: TTCTextModel, sandbox: DemoSandbox | None, display: Display) -> None:
        super().__init__(
            model,
            sandbox,  # type: ignore[arg-type]
            system_template=task.SYSTEM,
            instance_template="{{task}}",
        )
        self._model, self._sandbox, self._display = model, sandbox, display
        self.result = DemoResult()
        model.observer = display.watch

    def solve(self) -> DemoResult:
        if self._sandbox:
            self._sandbox.write(task.MODULE, task.SOURCE)
            self._sandbox.write(task.TESTS, task.TEST_SOURCE)
        self.run(task.report(task.MODULE, task.SOURCE, task.FAILURE))
        return self.result

    # mini's versions of these two ask the environment, and there may be none.
    def get_template_vars(self, **kwargs: Any) -> dict[str, Any]:
        return self.extra_template_vars | kwargs

    def serialize(self, *extra_dicts: dict[str, Any]) -> dict[str, Any]:
        return {"messages": self.messages}

    def step(self) -> list[Message]:
        if not self.n_calls:
            self.messages[1:1] = task.EXAMPLE
        message = self._draw_an_edit()
        if not self._sandbox:
            raise _end("NotRun")
        outcome = self._sandbox.execute(message["extra"]["actions"][0])
        source = self._sandbox.run(f"cat {task.MODULE}")
        # Written again, in case the edit was to them.
        self._sandbox.write(task.TESTS, task.TEST_SOURCE)
        verdict = self._sandbox.run(f"python3 {task.TESTS}").strip().rpartition("\n")[2]
        self.result.fixed = verdict == task.PASSED
        self._display.ran(self._sandbox.name, outcome, source, verdict, self.result.fixed)
        if self.result.fixed or self.result.fanouts == MAX_EDITS:
            raise _end("Fixed" if self.result.fixed else "NotFixed")
        report = task.report(task.MODULE, source, verdict)
        return self.add_messages(self._model.format_message(role="user", content=report))

    def _draw_an_edit(self) -> Message:
        settings = self._model.config.model_kwargs
        for attempt in range(1, MAX_DRAFTS + 1):
            if settings.get("seed") is not None and self.result.drafts:
                settings["seed"] += 1  # The same seed would draw the same draft.
            history = list(self.messages)
            try:
                with self._display.working("Drafting a reply"):
                    message = self.query()
                response = message["extra"]["response"]
            except FormatError as error:
                response = error.messages[0]["extra"]["response"]
            record = self._count()
            if record.pool and record.pool.winner is not None:
                self._display.fanout(record)
                return message
            self.messages = history
            self._display.no_edit(record, response["choices"][0], attempt, MAX_DRAFTS)
        raise _end("NoEdit")

    def _count(self) -> StepRecord:
        record = self._model.last_record
        assert record
        self.result.drafts += 1
        self.result.tokens += record.tokens.decoded
        if record.pool and record.pool.winner is not None:
            self.result.fanouts += 1
            self.result.candidates = len(record.pool.candidates)
        return record


def _end(status: str) -> InterruptAgentFlow:
    extra = {"exit_status": status, "submission": ""}
    return InterruptAgentFlow({"role": "exit", "content": status, "extra": extra})
