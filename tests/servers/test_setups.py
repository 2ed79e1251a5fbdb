"""Set-ups that each need a vLLM of their own. Run them with `pytest -m slow`."""

import asyncio
import re

import pytest

from agentttc import Selector, ToolCalls, TTCConfig
from agentttc.doctor import examine
from agentttc.engines.routes import GENERATE
from agentttc.engines.server import Endpoint
from rig import vllm as rig
from rig import weightless
from rig.scripted import Scripted
from tests.needs import need
from tests.servers.kit import edits, request_for
from tests.servers.test_recompute import spent

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def installed():
    need(rig.is_installed(), rig.SETUP_HINT)


def test_each_episode_has_a_rank_of_a_fresh_server_to_itself():
    async def main():
        selector = Selector(server.model, server.url, TTCConfig(preset="consilience", n=8))
        requests = [request_for(server, edits(server, 8, words=40)) for _ in range(2)]
        format = ToolCalls(requests[0]["tools"])
        return await asyncio.gather(*(selector.step(request, format) for request in requests))

    with weightless.serve("gpt-oss", ["--data-parallel-size=2", "--api-server-count=2"]) as server:
        prompt = asyncio.run(main())[0].record.tokens.prompt
        computed = r'^vllm:prompt_tokens_by_source_total{.*"local_compute".*} (\S+)'
        by_rank = list(map(float, re.findall(computed, server.call("/metrics"), re.MULTILINE)))
    assert len(by_rank) == 2
    assert all(prompt < prefilled < 1.5 * prompt for prefilled in by_rank)


def test_a_match_unit_spares_a_hybrids_siblings_most_of_a_block():
    with weightless.serve("hybrid", [weightless.KEEP_DECODED, "--prefix-match-unit=64"]) as server:
        request = request_for(server, edits(server, 32, words=60), block_end=True)
        record, _, recomputed = spent(server, request, preset="consilience")
    assert recomputed == record.tokens.recomputed == 31 * 64


def test_doctor_names_each_flag_that_spoils_selection(caplog):
    async def main():
        checks = [check async for check in examine(Endpoint(server.url))]
        return checks, (await Selector(server.model, server.url).replica_for("")).engine.name

    flags = [
        "--return-tokens-as-token-ids",
        "--logprobs-mode=processed_logprobs",
        '--override-generation-config={"temperature": 0}',
        "--disable-log-stats",
    ]
    with rig.serve(flags) as server:
        checks, engine = asyncio.run(main())
    fixes = {check.name: check.fix for check in checks}
    assert "without --return-tokens-as-token-ids" in fixes["token API"]
    assert "without --logprobs-mode" in fixes["logprobs mode"]
    assert "--generation-config vllm" in fixes["sampling"]
    assert "without --disable-log-stats" in fixes["load"]
    assert engine == "chat"
    assert "without --return-tokens-as-token-ids" in caplog.text


def test_a_default_temperature_of_0_is_known_before_the_first_fan_out():
    flags = ['--override-generation-config={"temperature": 0}']
    with weightless.serve("gpt-oss", flags) as server, Scripted(upstream=server.root) as relay:
        request = request_for(server, edits(server, 4, words=30), words=50)
        selector = Selector(server.model, relay.url, TTCConfig(preset="consilience", n=4))
        asyncio.run(selector.step(request, ToolCalls(request["tools"])))
    siblings = [body for body in relay.bodies(GENERATE) if len(body["token_ids"]) > 100]
    assert {body["sampling_params"]["temperature"] for body in siblings} == {0.7}
    assert "temperature" not in relay.bodies()[-1]
