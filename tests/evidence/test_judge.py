"""The judge on real vLLM."""

import re

from agentttc import Client
from tests.evidence.kit import FIXED, WRONG, writes


def test_one_token_in_each_order_on_the_cached_prefix(vllm, relay):
    replies = [
        f"<think>Fix it.</think>```bash\n{writes(t, 'src/a.py')}\n```" for t in (WRONG, FIXED)
    ]
    prompt = "Make add() add. " * 40 + vllm.script(replies)
    config = {"n": 2, "evidence": ["judge"], "log": None}
    pool = (
        Client(vllm.model, relay.url, config)
        .chat([{"role": "user", "content": prompt}])
        .record.pool
    )

    assert pool.evidence[0].available, pool.evidence[0].note
    assert 0.5 <= pool.candidates[pool.winner].evidence.preference < 1
    asked = [body for body in relay.bodies() if body.get("continue_final_message")]
    orders = [re.findall(r"a (.) b", body["messages"][-1]["content"]) for body in asked]
    assert sorted(orders) == [["*", "+"], ["+", "*"]]
    assert all(b["max_tokens"] == 1 and b["messages"][0]["content"] == prompt for b in asked)
