"""`agentttc doctor` on the paper's two models, and the serve lines that it should pass."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from agentttc.cli import build_app
from agentttc.doctor import examine
from agentttc.engines.cache_layout import KEEP_DECODED_FLAG
from agentttc.engines.server import Endpoint
from rig.scripted import Reply
from tests.servers.kit import reply, settled_steps

ROOT = Path(__file__).parents[2]


def doctor(server, *flags):
    server.script(reply(server, "Yes.", "ls"), when="Call the bash tool")
    arguments = ["doctor", server.url, "--json", *flags]
    result = CliRunner().invoke(build_app(arguments), arguments, catch_exceptions=False)
    checks = map(json.loads, result.stdout.splitlines())
    return result.exit_code, {check["name"]: check for check in checks}


def fixes(checks):
    return {name: check["fix"] for name, check in checks.items() if check["fix"]}


def test_a_server_that_drops_decoded_tokens_is_told_the_flag(stock_gpt_oss):
    code, checks = doctor(stock_gpt_oss)
    assert (code, fixes(checks).keys()) == (1, {"reply cache", "signals"})
    assert KEEP_DECODED_FLAG in checks["reply cache"]["fix"]
    assert "AGENTTTC_PLUGIN=1" in checks["signals"]["fix"]


def test_a_hybrid_passes_and_is_told_how_to_share_its_prompts_last_block(hybrid):
    code, checks = doctor(hybrid)
    assert (code, fixes(checks)) == (0, {"reply cache": "start vLLM with --prefix-match-unit 64"})


def test_the_timing_sends_what_it_reports(gpt_oss):
    settled_steps(gpt_oss)
    code, checks = doctor(gpt_oss, "--time")
    assert (code, fixes(checks)) == (0, {})
    draft, eight, all_32 = (checks[f"time, n={n}"] for n in (1, 8, 32))
    assert draft["prompt"] == pytest.approx(17_000, rel=0.02)
    assert [row["decoded"] for row in (draft, eight, all_32)] == [256, 7 * 256, 31 * 256]
    assert all_32["drafts"] == pytest.approx(all_32["seconds"] / draft["seconds"])
    widest = max((step.contexts for step in settled_steps(gpt_oss)), key=len)
    assert len(widest) == 31
    assert min(widest) >= draft["prompt"]


def test_logits_are_not_taken_for_logprobs(scripted):
    async def checks():
        return {check.name: check async for check in examine(Endpoint(scripted.url))}

    scripted.answer = lambda body: Reply(content="Hello", confidence=-14)
    check = asyncio.run(checks())["logprobs mode"]
    assert (check.ok, check.fix) == (False, "start vLLM without --logprobs-mode")


def test_every_serve_line_for_the_papers_models_keeps_decoded_tokens():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("configs/*.yaml")]
    command = re.compile(r"vllm serve (?:openai/gpt-oss|Qwen/Qwen3-Coder)(?:.*\\\n)*.*")
    lines = [line for page in pages for line in command.findall(page.read_text())]
    assert len(lines) >= 3
    for line in [*lines, (ROOT / "docker/compose.yaml").read_text()]:
        assert KEEP_DECODED_FLAG in line
