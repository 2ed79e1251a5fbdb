"""Written checks and the judge, through vLLM's own rendering and parsing of gpt-oss's format."""

import asyncio

from agentttc import Selector, ToolCalls, TTCConfig, Workspace
from agentttc.evidence.kinds.written import INSTRUCTION
from rig.replies import harmony
from tests.evidence.kit import Folder
from tests.evidence.test_advice import CHECK
from tests.evidence.test_checks import FILES, FIX, WRONG
from tests.servers.kit import request_for, settled_steps


def test_gpt_oss_writes_checks_and_judges_on_the_cached_prompt(gpt_oss, tmp_path):
    request = request_for(gpt_oss, [harmony("Multiply.", WRONG), harmony("Add.", FIX)])
    gpt_oss.script(harmony("Check it.", CHECK), when=INSTRUCTION)
    # The judge names the edit that passes the check, in whichever place it is shown.
    for letter, then in ("A", "Edit B"), ("B", "Which one"):
        shown = f"passes.\n```\n3\n```\n\n{then}"
        gpt_oss.script(harmony("Best: C?", final=f"Best: {letter}"), when=shown)
    settled_steps(gpt_oss)
    config = TTCConfig(n=2, evidence={"tests": False, "judge": True}, log=None)
    workspace = Workspace(Folder(tmp_path, FILES))
    selector = Selector(gpt_oss.model, gpt_oss.url, config)
    record = asyncio.run(
        selector.step(request, ToolCalls(request["tools"]), workspace=workspace)
    ).record

    fix = record.pool.candidates[1].evidence
    assert record.pool.winner == 1 and (fix.terms["written_mended"], fix.terms["judge"]) == (1, 1)
    # Six more requests began with this prompt, and none of them computed it again.
    assert sum(step.prefilled for step in settled_steps(gpt_oss)) < 2 * record.tokens.prompt
