"""A data-parallel server would scatter siblings, and each rank would prefill the prompt."""

import re
from collections.abc import Sequence

from agentttc.engines.metrics import VllmMetrics
from agentttc.engines.server import Server
from agentttc.errors import EngineError

_HEADER = "X-data-parallel-rank"
_NO_SUCH_RANK = 2**16
_RANGE = re.compile(r"data_parallel_rank \d+ is out of range \[0, (\d+)\)")


async def find_ranks(server: Server, model: str, metrics: VllmMetrics) -> Sequence[Server]:
    """The server once for each of its ranks, with its requests pinned there."""
    count = len(metrics.loads) or await _ask_for_count(server, model)
    return [_pinned(server, rank) for rank in range(count)] if count > 1 else [server]


async def _ask_for_count(server: Server, model: str) -> int:
    """With --disable-log-stats or behind a gateway, only its refusal of a rank tells."""
    body = {"model": model, "prompt": "Hi", "max_tokens": 1}
    try:
        await _pinned(server, _NO_SUCH_RANK).json("completions", body)
    except EngineError as error:
        if found := _RANGE.search(str(error)):
            return int(found[1])
    return 1


def _pinned(server: Server, rank: int) -> Server:
    return Server(
        server.session,
        server.endpoint,
        timeout=server.timeout,
        retries=server.retries,
        headers={_HEADER: str(rank)},
    )
