import asyncio

from agentttc import TTCConfig
from agentttc.engines.server import Endpoint
from agentttc.step import replicas
from rig.scripted import MODEL


def test_only_the_connections_of_recent_keys_are_kept(scripted, monkeypatch):
    monkeypatch.setattr(replicas, "_REMEMBERED_CONNECTIONS", 2)

    async def engines(keys):
        connecting = (
            replicas.connect(MODEL, [Endpoint(scripted.url, k)], TTCConfig()) for k in keys
        )
        return [(await each)[0].engine for each in connecting]

    a, b, _, _, a_again, b_again = asyncio.run(engines("abacab"))
    assert a_again is a and b_again is not b
