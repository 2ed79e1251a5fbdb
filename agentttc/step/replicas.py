"""Engines belong to the process, not to an agent: each is checked and connected once."""

import asyncio
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import aiohttp

from agentttc.config import TTCConfig
from agentttc.engines.base import Engine
from agentttc.engines.chat import ChatEngine
from agentttc.engines.metrics import LoadMonitor, RankLoad, VllmMetrics, read_metrics
from agentttc.engines.models import ServedModel, find_model
from agentttc.engines.ranks import find_ranks
from agentttc.engines.server import Endpoint, Server
from agentttc.engines.vllm import VllmEngine
from agentttc.errors import CapabilityError, EngineError, ServerUnavailableError
from agentttc.step.placement import EpisodePlacer
from agentttc.step.slots import SlotQueue, Slots

logger = logging.getLogger(__name__)

TOKEN_API_FIX = "start vLLM with --enable-scale-out, on its Python frontend"
_LITELLM_PREFIXES = re.compile(r"^(hosted_vllm|vllm)/")
# A proxy connects once for each key that its clients bring.
_REMEMBERED_CONNECTIONS = 1024

# A wide wave slows every request that it runs beside, and evicts from a cache that is nearly full.
_IDLE_REQUESTS = 4
_IDLE_CACHE_USAGE = 0.8


@dataclass(frozen=True)
class Replica:
    """An engine with one prefix cache, and the slots that its siblings queue for."""

    engine: Engine
    slots: Slots | asyncio.Semaphore
    monitor: LoadMonitor | None = None

    async def is_idle(self) -> bool:
        """Has it room for a wide wave of siblings? False where the server does not say."""
        if not (isinstance(slots := self.slots, Slots) and (load := await self.load())):
            return False
        # The metrics lag by a second, and our own count does not. The step's draft may be running.
        others = max(load.running - slots.own - 1, slots.others)
        return others < _IDLE_REQUESTS and not load.waiting and load.cache_usage < _IDLE_CACHE_USAGE

    async def load(self) -> RankLoad | None:
        if self.monitor and isinstance(self.slots, Slots):
            return await self.monitor.load(self.slots.rank)
        return None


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
        # By server, whatever the key, the model or the config.
        self.queues: dict[object, SlotQueue] = defaultdict(SlotQueue)
        self.placers: dict[object, EpisodePlacer] = {}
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


def server_at(endpoint: Endpoint, config: TTCConfig) -> Server:
    return Server(_current().session, endpoint, timeout=config.timeout, retries=config.retries)


async def place(episode: str, replicas: Sequence[Replica]) -> Replica:
    """The replica that the episode has been on, or else the least busy, of `connect`'s."""
    replica = replicas[0] if len(replicas) == 1 else await _choose(episode, replicas)
    assert isinstance(replica.slots, Slots)
    return replace(replica, slots=replace(replica.slots, episode=episode))


async def _choose(episode: str, replicas: Sequence[Replica]) -> Replica:
    slots = [replica.slots for replica in replicas if isinstance(replica.slots, Slots)]
    key = tuple((each.queue, each.rank) for each in slots)
    placer = _current().placers.setdefault(key, EpisodePlacer(len(replicas)))
    if episode in placer:
        return replicas[placer.place(episode)]
    loads = await asyncio.gather(*(replica.load() for replica in replicas))
    requests = [
        max(load.running + load.waiting if load else 0, each.others)
        for load, each in zip(loads, slots, strict=True)
    ]
    return replicas[placer.place(episode, requests)]


async def connect(model: str, endpoints: Sequence[Endpoint], config: TTCConfig) -> list[Replica]:
    """Every replica of the model. A connection that failed is tried again on the next call."""
    known = _current().replicas

    def forget_if_failed(key: object, task: asyncio.Task[list[Replica]]) -> None:
        if task.cancelled() or task.exception():
            known.pop(key, None)

    replicas = []
    for endpoint in [None] if config.engine == "local" else endpoints:
        transport = (config.engine, config.timeout, config.retries, config.limits.in_flight)
        key = (model, endpoint, transport) if endpoint else (model, config.local)
        if (task := known.get(key)) is None:
            task = known[key] = asyncio.create_task(_open(model, endpoint, config))
            task.add_done_callback(partial(forget_if_failed, key))
        known[key] = known.pop(key)  # The most recent come last.
        if len(known) > _REMEMBERED_CONNECTIONS and known[oldest := next(iter(known))].done():
            del known[oldest]
        # Shielded, since other agents wait for the same task.
        replicas += task.result() if task.done() else await asyncio.shield(task)
    return replicas


async def _open(name: str, endpoint: Endpoint | None, config: TTCConfig) -> list[Replica]:
    queues, limit = _current().queues, config.limits.in_flight
    if endpoint is None:
        from agentttc.engines.local.engine import load  # Needs torch.

        engine = await load(_LITELLM_PREFIXES.sub("", name), config.local, config.n)
        return [Replica(engine, Slots(queues[name, config.local], limit))]
    server = server_at(endpoint, config)
    engines, metrics = await engines_on(server, await find_model(server, name))
    queue = queues[Endpoint(endpoint.public_url).url("")]
    monitor = LoadMonitor(server, metrics) if metrics.loads else None
    return [
        Replica(await _best_engine(engine, config), Slots(queue, limit, rank), monitor)
        for rank, engine in enumerate(engines)
    ]


async def engines_on(server: Server, model: ServedModel) -> tuple[list[VllmEngine], VllmMetrics]:
    """An engine for each data-parallel rank, none of them checked yet, and the server's metrics."""
    if not model.on_vllm:
        return [VllmEngine(server, model)], VllmMetrics()
    metrics = await read_metrics(server)
    ranks, cache = await find_ranks(server, model.id, metrics), metrics.cache_layout(model.window)
    return [VllmEngine(rank, model, cache) for rank in ranks], metrics


async def _best_engine(engine: VllmEngine, config: TTCConfig) -> Engine:
    if config.engine != "chat":
        try:
            await engine.check_token_api()
            return engine
        except CapabilityError as error:
            if config.engine == "vllm":
                raise
            logger.warning("%s. Until then the slower chat engine is used", error)
        except (EngineError, KeyError, IndexError) as error:
            # A gateway may answer a path that it does not know with anything at all.
            if engine.model.on_vllm and isinstance(error, ServerUnavailableError):
                raise
            absent = f"{engine.server.endpoint.public_url} has no token API"
            if config.engine == "vllm":
                raise CapabilityError(f"{absent}; {TOKEN_API_FIX}, or set engine: chat") from error
            # On other servers that is as good as it gets.
            level = logging.WARNING if engine.model.on_vllm else logging.INFO
            logger.log(level, "%s, so the slower chat engine is used; %s", absent, TOKEN_API_FIX)
    return ChatEngine(engine.server, engine.model)
