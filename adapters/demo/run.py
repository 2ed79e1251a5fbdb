"""The demo from start to end. What can fail does so before anything is decoded."""

import os
import shlex
import time
from contextlib import ExitStack
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

from agentttc.adapters.demo import task
from agentttc.adapters.demo.agent import DemoAgent, DemoResult
from agentttc.adapters.demo.display import Display
from agentttc.adapters.demo.sandbox import DemoSandbox, open_sandbox
from agentttc.adapters.mini import TTCTextModel
from agentttc.config import TTCConfig
from agentttc.engines.models import find_model
from agentttc.engines.server import Endpoint
from agentttc.runtime import run_sync
from agentttc.step.replicas import server_at
from agentttc.step.selector import Selector

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
# Enough for the default model. A server's may think at length first.
LOCAL_MAX_TOKENS, SERVER_MAX_TOKENS = 192, 4096


def run_demo(
    *,
    model: str | None,
    base_url: str | None,
    log: Path | None,
    n: int,
    max_tokens: int | None,
    seed: int | None,
    image: str,
) -> dict[str, Any]:
    started, display = time.monotonic(), Display()
    if base_url:
        model = model or run_sync(_first_model(base_url))
    else:
        import_module("agentttc.engines.local.engine")  # Report a missing extra first.
        model = model or DEFAULT_MODEL
    max_tokens = max_tokens or (SERVER_MAX_TOKENS if base_url else LOCAL_MAX_TOKENS)
    agent_model = TTCTextModel(
        model_name=model,
        base_url=base_url,
        action_regex=task.ACTION_REGEX,
        model_kwargs={"max_tokens": max_tokens, "temperature": 0.7, "top_p": 0.95, "seed": seed},
        ttc={
            "preset": "consilience",
            "n": n,
            # The agent is shown the file unasked, so its history cannot tell the trigger of it.
            "trigger": {"name": "edits", "include": [task.MODULE]},
            "engine": "auto" if base_url else "local",
            "local": {"max_tokens": max_tokens},
            "log": log,
        },
    )
    display.say(f"Connecting to {model}..." if base_url else f"Loading {model}...")
    selector = Selector(model, base_url, agent_model.config.effective_ttc, api_key=_key())
    engine = run_sync(selector.replica_for(agent_model.episode)).engine.name

    with ExitStack() as stack:
        with display.working("Starting a sandbox"):
            found = stack.enter_context(open_sandbox(image))
        sandbox = found if isinstance(found, DemoSandbox) else None
        if not sandbox:
            display.say(f"No sandbox, so nothing will be run: {found}.", "yellow")
        display.bug()
        result = DemoAgent(agent_model, sandbox, display).solve()

    display.say(_ending(result, sandbox), "bold")
    if log:
        display.say(f"Every candidate is in the log: agentttc view {shlex.quote(str(log))}")
    seconds = round(time.monotonic() - started, 1)
    ran_on = {"model": model, "engine": engine, "sandbox": sandbox.name if sandbox else None}
    return asdict(result) | ran_on | {"seconds": seconds}


def _key() -> str | None:
    return os.environ.get("VLLM_API_KEY", "").strip() or None


async def _first_model(base_url: str) -> str:
    return (await find_model(server_at(Endpoint(base_url, _key()), TTCConfig()), None)).id


def _ending(result: DemoResult, sandbox: DemoSandbox | None) -> str:
    if not result.fanouts:
        return (
            "No draft was an edit, so there was no fan-out. Run it again, or try another --model."
        )
    if not sandbox:
        return (
            "The chosen edit was not run. To run it and the tests, install Docker, "
            "or on Linux bubblewrap (apt install bubblewrap)."
        )
    if result.fixed:
        return "Fixed: the tests now pass."
    return "Not fixed: the tests still fail. Small models often miss; try a larger --model."
