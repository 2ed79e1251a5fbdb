"""Engines belong to the process, not to an agent: each is checked and connected once."""

import asyncio
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import aiohttp

from agentttc.config import TTCConfig
from agentttc.engines.base import Engine
from agentttc.engines.chat import ChatEngine
from agentttc.engines.models import find_model
from agentttc.engines.server import Endpoint, Server
from agentttc.engines.vllm import VllmEngine
from agentttc.errors import CapabilityError, EngineError, RequestRejectedError

logger = logging.getLogger(__name__)

TOKEN_API_FIX = "start vLLM with --enable-scale-out, on its Python frontend"
_RANK = re.compile(r'^vllm:num_requests_running\{[^}]*engine="(\d+)"', re.MULTILINE)
_LITELLM_PREFIXES = re.compile(r"^(hosted_vllm|vllm)/")


@dataclass(frozen=True)
class Replica:
    """An engine with one prefix cache, and the slots that its siblings queue for."""

    engine: Engine
    slots: asyncio.Semaphore


class _Connections:
    """What one event loop has open."""

    def __init__(self) -> None:
        self.session = aiohttp.ClientSession(
            # Under vLLM's 5 s keep-alive, so that we never write to a socket that it is closing.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=2**20,
        )
        self.replicas: dict[object, asyncio.Task[list[Replica]]] = {}
        self._keeper = asyncio.create_task(self._close_with_loop())

    async def _close_with_loop(self) -> None:
        try:
            await asyncio.Future()  # asyncio.run cancels this as it ends.
        finally:
            del _connections[asyncio.get_running_loop()]
            await self.session.close()


_connections: dict[asyncio.AbstractEventLoop, _Connections] = {}


def _current() -> _Connections:
    loop = asyncio.get_running_loop()
    if loop not in _connections:
        _connections[loop] = _Connections()
    return _connections[loop]


def server_at(endpoint: Endpoint, config: TTCConfig, rank: str | None = None) -> Server:
    headers = None if rank is None else {"X-data-parallel-rank": rank}
    return Server(
        _current().session,
        endpoint,
        timeout=config.timeout,
        retries=config.retries,
        headers=headers,
    )


async def connect(model: str, endpoints: Sequence[Endpoint], config: TTCConfig) -> list[Replica]:
    """Every replica of the model. A connection that failed is tried again on the next call."""
    known = _current().replicas

    def forget_if_failed(key: object, task: asyncio.Task[list[Replica]]) -> None:
        if task.cancelled() or task.exception():
            del known[key]

    replicas = []
    for endpoint in [None] if config.engine == "local" else endpoints:
        transport = (config.engine, config.timeout, config.retries, config.limits.in_flight)
        key = (model, endpoint, transport) if endpoint else (model, config.local)
        if (task := known.get(key)) is None:
            task = known[key] = asyncio.create_task(_open(model, endpoint, config))
            task.add_done_callback(partial(forget_if_failed, key))
        # Shielded, since other agents wait for the same task.
        replicas += task.result() if task.done() else await asyncio.shield(task)
    return replicas


async def _open(name: str, endpoint: Endpoint | None, config: TTCConfig) -> list[Replica]:
    engines: list[Engine]
    if endpoint is None:
        from agentttc.engines.local.engine import load  # Needs torch.

        engines = [await load(_LITELLM_PREFIXES.sub("", name), config.local, config.n)]
    else:
        server = server_at(endpoint, config)
        model = await find_model(server, name)
        ranks = await data_parallel_ranks(server) if model.on_vllm else [None]
        servers = [server_at(endpoint, config, rank) for rank in ranks]
        engines = [await _best_engine(VllmEngine(each, model), config) for each in servers]
    return [Replica(engine, asyncio.Semaphore(config.limits.in_flight)) for engine in engines]


async def data_parallel_ranks(server: Server) -> Sequence[str | None]:
    """A data-parallel server would scatter siblings, and each rank would prefill the prompt."""
    try:
        ranks = sorted(set(_RANK.findall(await server.text("/metrics"))))
    except EngineError:
        ranks = []
    return ranks if len(ranks) > 1 else [None]


async def _best_engine(engine: VllmEngine, config: TTCConfig) -> Engine:
    if config.engine != "chat":
        try:
            await engine.check_token_api()
            return engine
        except (RequestRejectedError, KeyError, IndexError) as error:
            absent = f"{engine.server.endpoint.public_url} has no token API"
            if config.engine == "vllm":
                raise CapabilityError(f"{absent}; {TOKEN_API_FIX}, or set engine: chat") from error
            # On other servers that is as good as it gets.
            level = logging.WARNING if engine.model.on_vllm else logging.INFO
            logger.log(level, "%s, so the slower chat engine is used; %s", absent, TOKEN_API_FIX)
    return ChatEngine(engine.server, engine.model)
