"""Ranks, their load, and where an episode goes."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from agentttc import Selector, ToolCalls, TTCConfig
from agentttc.adapters.mini import TTCModel
from agentttc.engines import metrics
from agentttc.engines.metrics import RankLoad, VllmMetrics
from rig.scripted import MODEL, Reply


def gauges(running, waiting=0, cache=0.0, first_rank=0):
    return "".join(
        f'vllm:num_requests_running{{engine="{rank}",model_name="m"}} {count}\n'
        f'vllm:num_requests_waiting{{engine="{rank}",model_name="m"}} {waiting}\n'
        f'vllm:kv_cache_usage_perc{{engine="{rank}",model_name="m"}} {cache}\n'
        for rank, count in enumerate(running, first_rank)
    )


def ranks_of(server, episodes):
    async def main():
        selector = Selector(MODEL, server.url)
        replicas = await asyncio.gather(*map(selector.replica_for, episodes))
        for replica in replicas:
            await replica.engine.server.json("chat/completions", {"model": MODEL})

    asyncio.run(main())
    chats = [headers for path, headers, _ in server.requests if path == "/v1/chat/completions"]
    return [headers.get("X-data-parallel-rank") for headers in chats]


def test_a_rank_that_has_not_served_is_found_by_its_counters():
    text = gauges([3]) + 'vllm:prompt_tokens_total{engine="1",model_name="m"} 0.0\n'
    assert VllmMetrics.parse(text).loads == [RankLoad(running=3), RankLoad()]


def test_agents_that_start_together_spread_evenly_and_stay(scripted):
    scripted.metrics = gauges([0] * 8)
    ranks = ranks_of(scripted, [f"episode {number}" for number in range(16)] * 2)
    assert Counter(ranks[:16]) == {str(rank): 2 for rank in range(8)}
    assert ranks[:16] == ranks[16:]


def test_an_episode_avoids_other_clients_load_and_names_a_rank_of_this_node(scripted):
    scripted.metrics = gauges([9, 9, 0, 9], first_rank=4)
    assert ranks_of(scripted, "abc") == ["2", "2", "2"]


@pytest.mark.parametrize(
    ("page", "idle"),
    [
        (gauges([1]), True),
        (gauges([12]), False),
        (gauges([1], waiting=1), False),
        (gauges([1], cache=0.9), False),
        ("", False),
    ],
)
def test_a_server_is_idle_only_if_it_says_so(scripted, page, idle):
    async def main():
        return await (await Selector(MODEL, scripted.url).replica_for("a")).is_idle()

    scripted.metrics = page
    assert asyncio.run(main()) is idle


def test_siblings_count_before_the_metrics_show_them(scripted):
    async def main():
        selector = Selector(MODEL, scripted.url)
        first, second = await selector.replica_for("a"), await selector.replica_for("b")
        async with AsyncExitStack() as siblings:
            for _ in range(8):
                await siblings.enter_async_context(first.slots)
            return await first.is_idle(), await second.is_idle()

    scripted.metrics = gauges([0])
    assert asyncio.run(main()) == (True, False)


def test_the_load_is_read_again_after_a_second_and_never_waited_for_long(scripted, monkeypatch):
    async def main():
        replica = await Selector(MODEL, scripted.url).replica_for("a")
        scripted.metrics = gauges([12])
        readings = [await replica.load()]
        clock.now += 1.1
        with monkeypatch.context() as patient:
            patient.setattr(metrics, "_PATIENCE", 60)
            readings.append(await replica.load())
        # The last reading stands in for one that never comes, until it is too old.
        monkeypatch.setattr(metrics, "read_metrics", lambda server: asyncio.Future())
        for _ in range(2):
            clock.now += 3
            readings.append(await asyncio.wait_for(replica.load(), 4))
        return readings

    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(metrics, "time", clock)
    scripted.metrics = gauges([0])
    assert asyncio.run(main()) == [RankLoad(0), RankLoad(12), RankLoad(12), None]


def test_the_limit_holds_for_a_server_whatever_the_keys(scripted):
    def answer(body):
        return Reply(command="sed -i s/a/b/ app.py", delay=0.02 * ("seed" in body))

    async def main():
        config = TTCConfig(preset="consilience", n=8, early_start=False, limits={"in_flight": 3})
        request = {"messages": [{"role": "user", "content": "Fix it."}]}
        urls = [scripted.url, f"{scripted.url}/", scripted.url.removesuffix("/v1")]
        selectors = [Selector(MODEL, url, config, api_key=url) for url in urls]
        return await asyncio.gather(
            *(s.step(request, ToolCalls(TTCModel.tools)) for s in selectors)
        )

    scripted.answer = answer
    assert [step.record.outcome for step in asyncio.run(main())] == ["selected"] * 3
    assert scripted.most_running <= 3 + 2  # The others' drafts may still be running.
