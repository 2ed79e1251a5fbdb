"""Training through the command line, and one step through the model class."""

import json

from typer.testing import CliRunner

from agentttc import read_log
from agentttc.cli import build_app

MESSAGES = [{"role": "user", "content": "Fix app.py."}]


def train(*arguments):
    arguments = ["train", *map(str, arguments)]
    result = CliRunner().invoke(build_app(arguments), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def write_pools(path, tokenizer, replies, tasks=("a", "b", "c"), messages=MESSAGES):
    """`replies` maps each text to whether it is right."""
    candidates = [
        {"token_ids": [*tokenizer.encode(text), tokenizer.eos_token_id], "correct": correct}
        for text, correct in replies.items()
    ]
    rows = [{"task_id": task, "messages": messages, "candidates": candidates} for task in tasks]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def step(model, url, log, strategy, messages=MESSAGES, n=4, **sampling):
    """The pool of one step, as the log has it."""
    from agentttc.adapters.mini import TTCTextModel

    ttc = {"n": n, "strategy": strategy, "log": log, "engine": "auto" if url else "local"}
    ttc["evidence"] = ["static"]
    agent = TTCTextModel(model_name=model, base_url=url, ttc=ttc, model_kwargs=sampling)
    reply = agent.query(messages)
    *_, record = read_log(log)
    pool = record.pool
    assert (record.outcome, record.error, pool.cut) == ("selected", None, None)
    assert [c.note for c in pool.candidates if c.fate == "failed"] == []
    winner = pool.candidates[pool.winner]
    assert reply["extra"]["actions"][0]["command"] == winner.actions[0][1]["command"]
    assert record.tokens.decoded == sum(len(c.token_ids) - c.inherited for c in pool.candidates)
    return pool


def assert_steered_by_a_head(pool):
    assert any(move.kind == "start" for move in pool.moves)
    for candidate in filter(lambda c: c.token_ids, pool.candidates):
        assert len(candidate.signals["expected_reward"]) == len(candidate.token_ids)
        assert min(candidate.signals["expected_length"]) > 0
    passed = [c.score for c in pool.candidates if c.fate in ("won", "outranked")]
    assert pool.candidates[pool.winner].score == max(passed)


def assert_held_a_tournament(pool):
    forks = [move for move in pool.moves if move.kind == "fork"]
    assert forks
    assert any(move.reason == "lost a swap" for move in pool.moves)
    for fork in forks:
        child, parent = pool.candidates[fork.candidate], pool.candidates[fork.parent]
        assert child.token_ids[: fork.tokens] == parent.token_ids[: fork.tokens]
        assert len(child.signals["step_score"]) == len(child.token_ids)
        assert None not in child.signals["step_score"]
