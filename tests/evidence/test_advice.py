"""What a model is asked beside the siblings: written checks, and the judge's verdict."""

import itertools
import re

import pytest

from agentttc import Client, Workspace
from agentttc.evidence.kinds.written import INSTRUCTION
from rig.proxy import BASH
from rig.scripted import HANG, MODEL, Reply, Scripted
from tests.evidence.kit import Folder
from tests.evidence.test_checks import FILES, FIX, WRONG

CHECK = "python -c 'from pkg import calc; print(calc.add(1, 2)); assert calc.add(1, 2) == 3'"
TASK = [{"role": "user", "content": "Make add() add."}]


def asked(body):
    return body["messages"][-1]["content"].removeprefix(TASK[0]["content"]).strip()


@pytest.fixture
def step(scripted, tmp_path):
    def step(advice, evidence, **options):
        siblings = itertools.cycle([WRONG, FIX])

        def answer(body):
            if asked(body):
                return advice(body)
            return Reply(command=next(siblings) if "seed" in body else WRONG)

        scripted.answer = answer
        config = {"preset": "best", "n": 3, "evidence": {"tests": False} | evidence}
        workspace = Workspace(Folder(tmp_path, FILES))
        return Client(MODEL, scripted.url, config, workspace=workspace, **options).chat(
            TASK, [BASH]
        )

    return step


def chosen(reply):
    pool = reply.record.pool
    return pool.candidates[pool.winner].actions[0][1]["command"]


@pytest.mark.parametrize(
    "written",
    [
        Reply(command=CHECK),
        Reply("```python\nfrom pkg import calc\nassert calc.add(1, 2) == 3\n```"),
    ],
)
def test_a_written_check_picks_the_fix_and_never_enters_the_history(step, scripted, written):
    reply = step(lambda body: written, {"weights": {"vote": 1}})
    assert chosen(reply) == FIX and "assert" not in str(reply.message)
    bodies = [body for body in scripted.bodies() if asked(body) == INSTRUCTION]
    assert [(len(body["messages"]), body["tools"]) for body in bodies] == [(1, [BASH])] * 3
    candidates = sum(len(c.token_ids) for c in reply.record.pool.candidates)
    assert reply.record.tokens.decoded == candidates + 3 * len(list(written.deltas()))


@pytest.mark.parametrize("written", [Reply(command=f"{FIX}; {CHECK}"), HANG])
def test_a_check_that_edits_or_never_comes_is_not_run(step, written):
    reply = step(lambda body: written, {"written": {"patience": 0.2}})
    assert chosen(reply) == WRONG
    assert reply.record.pool.evidence[-1].note == "the model wrote no check that could be used"


def prefers_the_sum(body):
    letter = next(
        e[0] for e in re.split(r"Edit (?=[AB]:)", asked(body))[1:] if "+    return a + b" in e
    )
    return Reply(reasoning="Best: C?", content=f"It must add.\n\n**Best:** Edit {letter}")


def test_another_model_can_judge_by_the_diffs_and_the_checks(step, scripted, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "the-judges-own-key")
    with Scripted(prefers_the_sum) as judge:
        model = {"name": MODEL, "base_url": judge.url, "api_key_variable": "JUDGE_KEY"}
        weights = {"vote": 1, "checks_mended": 0}
        evidence = {"written": False, "judge": True, "checks": [CHECK], "weights": weights}
        reply = step(None, evidence | {"model": model}, api_key="the-agents-own-key")
    assert chosen(reply) == FIX and reply.record.pool.why.endswith(
        "judge decided against the draft"
    )
    assert {headers["Authorization"] for _, headers, _ in judge.requests} == {
        "Bearer the-judges-own-key"
    }
    assert all("passes.\n```\n3\n```" in asked(body) for body in judge.bodies())


def test_a_judge_that_likes_the_first_place_changes_nothing(step):
    reply = step(lambda body: Reply("Best: A"), {"written": False, "judge": True})
    assert [c.evidence.preference for c in reply.record.pool.candidates] == [0.5] * 3
