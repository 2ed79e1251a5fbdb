"""What vLLM's /metrics says of its data-parallel ranks, their load and their prefix cache."""

import asyncio
import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

from agentttc.engines.cache_layout import CacheLayout
from agentttc.engines.server import Server
from agentttc.errors import EngineError

# Any metric will do. With several API processes, a rank has no gauges until it has served.
_RANK = re.compile(r'^vllm:\w+\{[^}]*?\bengine="(\d+)"', re.MULTILINE)
_GAUGE = re.compile(
    r"^vllm:(num_requests_running|num_requests_waiting|kv_cache_usage_perc)"
    r'\{[^}]*?\bengine="(\d+)"[^}]*\} (\S+)',
    re.MULTILINE,
)
_CACHE_CONFIG = re.compile(r"^vllm:cache_config_info\{(.*)\}", re.MULTILINE)
_LABEL = re.compile(r'(\w+)="([^"]*)"')

# In seconds: how long a reading is used, how long a step waits for the next, and how old a
# reading may be when the next is late.
_FRESH, _PATIENCE, _STALE = 1.0, 0.25, 5.0


@dataclass(frozen=True)
class RankLoad:
    running: float = 0
    waiting: float = 0
    # The share of the KV cache that running requests hold.
    cache_usage: float = 0


@dataclass(frozen=True)
class VllmMetrics:
    # In the order of X-data-parallel-rank, which counts from 0 on each node; the labels do not.
    loads: list[RankLoad] = field(default_factory=list)
    cache_config: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "VllmMetrics":
        gauges = {(name, int(rank)): float(value) for name, rank, value in _GAUGE.findall(text)}
        names = ("num_requests_running", "num_requests_waiting", "kv_cache_usage_perc")
        ranks = sorted(set(map(int, _RANK.findall(text))))
        loads = [RankLoad(*(gauges.get((name, rank), 0) for name in names)) for rank in ranks]
        config = _CACHE_CONFIG.search(text)
        return cls(loads, dict(_LABEL.findall(config[1])) if config else {})

    def cache_layout(self, window: int | None) -> CacheLayout | None:
        """None where the server does not say, or caches nothing."""
        config = self.cache_config
        if config.get("enable_prefix_caching") != "True":
            return None
        try:
            block = int(config["block_size"])
            blocks = int(config["num_gpu_blocks"]) / len(self.loads)
            blocks_per_request = blocks / float(config["kv_cache_max_concurrency"])
        except (KeyError, ValueError, ZeroDivisionError):
            return None
        # No metric names the layers. Only with full attention in all of them does the longest
        # request take just the blocks that its tokens fill.
        plain = bool(window) and abs(blocks_per_request - math.ceil((window or 0) / block)) < 1
        interval, unit = (
            config.get("prefix_cache_retention_interval"),
            config.get("prefix_match_unit"),
        )
        return CacheLayout(
            block,
            prompt_unit=_number(unit) or block,
            reply_unit=block if plain or interval == "None" else _number(interval),
        )


def _number(label: str | None) -> int | None:
    return (int(label) or None) if label and label.isdigit() else None


async def read_metrics(server: Server) -> VllmMetrics:
    """Empty where there are none, as behind many gateways."""
    try:
        return VllmMetrics.parse(await server.text("/metrics"))
    except (EngineError, ValueError):
        return VllmMetrics()


class LoadMonitor:
    """Reads a server's load when asked, and at most once a second."""

    def __init__(self, server: Server, first: VllmMetrics) -> None:
        self._server = server
        self._loads, self._read_at = first.loads, time.monotonic()
        self._reading: asyncio.Task[None] | None = None

    async def load(self, rank: int) -> RankLoad | None:
        if time.monotonic() - self._read_at > _FRESH:
            if not self._reading or self._reading.done():
                self._reading = asyncio.create_task(self._read())
            await asyncio.wait([self._reading], timeout=_PATIENCE)
        known = time.monotonic() - self._read_at < _STALE and rank < len(self._loads)
        return self._loads[rank] if known else None

    async def _read(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_STALE):
                self._loads = (await read_metrics(self._server)).loads
                self._read_at = time.monotonic()
